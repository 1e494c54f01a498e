site_name: leastwise
site_description: Regression for Python and the command line
use_directory_urls: false  # so that the built site opens from disk
exclude_docs: tools/*.py
hooks: [docs/tools/hooks.py]
extra_css: [tools/manual.css]

theme:
  name: material
  font: false  # the system's, so that no page needs the network
  palette: {primary: blue grey}
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false, returns_named_value: false, returns_multiple_items: false}
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - Tutorials:
      - For an analyst: tutorials/analyst.md
      - For an economist: tutorials/economist.md
      - For a scientist: tutorials/scientist.md
      - For an epidemiologist: tutorials/epidemiologist.md
      - For a psychologist: tutorials/psychologist.md
      - For a forecaster: tutorials/forecaster.md
      - For an ML engineer: tutorials/engineer.md
      - For a student: tutorials/student.md
  - How-to:
      - Read files and databases: how-to/files.md
      - Estimate means and slopes: how-to/effects.md
      - Fit yes/no outcomes and counts: how-to/glm.md
      - Fit mixed models and correlated errors: how-to/mixed.md
      - Absorb fixed effects: how-to/panels.md
      - Use instruments: how-to/instruments.md
      - Use lags: how-to/lags.md
      - Fit quantiles and resist outliers: how-to/quantiles.md
      - Fit groups and windows: how-to/many.md
      - Analyse surveys and imputed data: how-to/surveys.md
      - Choose terms: how-to/selection.md
      - Make a table for a paper: how-to/tables.md
      - Shrink with ridge or the lasso: how-to/penalties.md
      - Predict, validate and serve: how-to/prediction.md
      - Fit large data: how-to/large-data.md
      - Come from another tool: how-to/coming-from.md
      - Contribute: how-to/contributing.md
  - Explanation:
      - Standard errors and tests: explanation/inference.md
      - Checks and plots: explanation/checks.md
      - Solvers: explanation/solvers.md
      - Performance: performance.md
      - Architecture: architecture.md
  - Reference:
      - Functions: reference/functions.md
      - A fitted model: reference/fit.md
      - Other results: reference/results.md
      - Options: reference/options.md
      - scikit-learn estimators: reference/sklearn.md
      - Errors and warnings: reference/errors.md
      - The command: reference/command.md
      - What combines with what: reference/combinations.md
      - Formulas: reference/formulas.md
      - File formats: reference/formats.md
      - Model format: reference/model-format.md
      - Changelog: changelog.md
      - Example data: example-data.md
      - Licence: licence.md
