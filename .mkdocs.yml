site_name: foldwise
site_description: tidymodels' grammar for Python, on polars
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
hooks: [docs/reference.py]
exclude_docs: |
  reference.py
  __pycache__/
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - Building:
      - splits.md
      - recipes.md
      - models.md
      - linear-models.md
      - workflows.md
      - metrics.md
      - datasets.md
  - Resampling and tuning:
      - resampling.md
      - tuning.md
      - composition.md
      - feature-selection.md
      - workers.md
      - resuming.md
  - Defending the numbers:
      - comparing.md
      - checking.md
      - explaining.md
      - fairness.md
  - Other modes:
      - survival.md
      - clustering-and-density.md
  - About:
      - translation.md
      - differences.md
      - scikit-learn.md
      - performance.md
      - extending.md
      - architecture.md
      - changelog.md
