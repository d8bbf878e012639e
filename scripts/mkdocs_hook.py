"""Gives MkDocs the repository's own layout, so that one set of links works on the site and in a checkout."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
SHOWN = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "assets/*.*", "examples/*.py")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    names = [path.relative_to(ROOT).as_posix() for pattern in SHOWN for path in ROOT.glob(pattern)]
    return Files([*theme, *(File(name, str(ROOT), config.site_dir, config.use_directory_urls) for name in names)])
