site_name: kforward
site_description: Closed-form learning from streams, in one pass and with no replay
# Plain .html links, so that the built manual also opens from a folder.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
watch: [python/kforward, CHANGELOG.md]

theme:
  name: material
  font: false  # The manual loads nothing from the network.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey

extra_css: [style.css]

extra:
  generator: false

markdown_extensions:
  - admonition
  - footnotes
  - pymdownx.highlight
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # The source alone is read, so the manual builds with no compiler.
            allow_inspection: false
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/signatures.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
            summary: {functions: true}

validation:
  anchors: warn
  unrecognized_links: warn

nav:
  - Start:
      - A first model: index.md
      - Installing: install.md
      - Concepts and words: concepts.md
  - Guides:
      - Regression and classification: regression.md
      - Networks: networks.md
      - Classes over time: classes.md
      - Forecasting: forecasting.md
      - Streams of rows: streams.md
      - Rolling regression: rolling.md
      - The sparse Gaussian process: sparse-gp.md
      - The command line: cli.md
      - Production: production.md
      - Other libraries: libraries.md
  - Reference:
      - API: api.md
      - Input formats: formats.md
      - Limits and privacy: limits.md
      - Changelog: changelog.md
  - Evidence:
      - Benchmarks: benchmarks.md
      - The method: method.md
      - The paper's experiments: paper.md
  - Contributors:
      - Architecture: architecture.md
      - Building and releasing: building.md
      - The checkpoint format: checkpoints.md
