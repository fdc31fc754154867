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
  - Using:
      - regions.md
      - answers.md
      - guarantees.md
      - measures.md
      - rakel.md
      - search.md
      - models.md
      - files.md
      - saving.md
      - command-line.md
  - Extending:
      - plugin-tutorial.md
      - plugins.md
      - stages.md
      - architecture.md
  - Reference:
      - api.md
      - benchmarks.md
