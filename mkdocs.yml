site_name: envmap
site_dir: runs/site
use_directory_urls: false
strict: true
hooks: [scripts/mkdocs_hook.py]
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Start:
      - README.md
      - docs/tutorial.md
  - Guides:
      - docs/mapping.md
      - docs/worlds.md
      - docs/own-world.md
      - docs/buildings.md
      - docs/agents.md
      - docs/world-agents.md
      - docs/learners.md
      - docs/images.md
      - docs/running.md
  - Results:
      - docs/results.md
      - docs/agent-results.md
      - docs/world-results.md
      - docs/building-results.md
      - docs/image-results.md
      - docs/speed.md
  - Background:
      - docs/method.md
      - docs/files.md
      - docs/architecture.md
      - CHANGELOG.md
  - Reference:
      - docs/api.md
      - docs/commands.md
      - docs/settings.md
