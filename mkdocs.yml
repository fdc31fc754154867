site_name: labelsure
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
nav:
  - index.md
  - tutorial.md
  - Using:
      - answers.md
      - regions.md
      - rakel.md
      - guarantees.md
      - models.md
      - files.md
      - production.md
      - command-line.md
  - Extending:
      - plugin-tutorial.md
      - plugins.md
      - search.md
      - architecture.md
  - Reference:
      - api.md
      - benchmarks.md
