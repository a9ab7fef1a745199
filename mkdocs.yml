site_name: misgiving
site_description: Says when not to trust a classifier.
strict: true
use_directory_urls: false  # so that the site also opens from a folder
theme:
  name: mkdocs
  highlightjs: false  # it would come from the internet
markdown_extensions: [tables, fenced_code]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_root_heading: true, show_source: false, docstring_section_style: list, heading_level: 3, members_order: source}
nav:
  - index.md
  - Tutorials: [tutorial-deploy.md, tutorial-compare.md]
  - How to:
      - data.md
      - text.md
      - signals.md
      - pretrained.md
      - own-model.md
      - convert.md
      - monitor.md
      - deploying.md
      - experiments.md
      - reports.md
      - clusters.md
      - extending.md
  - Methods: [detectors.md, vdp.md, metrics.md]
  - Measurements: [results.md, papers.md, speed.md]
  - Reference: [glossary.md, api.md, configuration.md, formats.md, contributing.md]
