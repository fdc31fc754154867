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
  - Backlogs:
      - backlog.md
      - backlog-sheets.md
      - backlog-service.md
  - Policies:
      - requirements.md
      - guarantees.md
      - production.md
      - model-files.md
  - Your data:
      - models.md
      - embeddings.md
      - files.md
      - command-line.md
      - messages.md
  - Other answers:
      - answers.md
      - regions.md
      - rakel.md
  - Extending:
      - plugin-tutorial.md
      - plugins.md
      - search.md
      - architecture.md
  - Reference:
      - api.md
      - benchmarks.md
