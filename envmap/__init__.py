"""envmap"""
