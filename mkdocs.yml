site_name: sumrule
site_description: Bayesian inference, compiled.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
exclude_docs: |
  *.py
  __pycache__/
nav:
  - index.md
  - coming-from.md
  - Tutorial:
      - tutorial/coin.md
      - tutorial/scientists.md
      - tutorial/line.md
      - tutorial/questions.md
  - Models and data:
      - models.md
      - distributions.md
      - stan.md
      - stan-functions.md
      - data.md
  - Inference:
      - methods.md
      - nuts.md
      - rewrites/folding.md
      - rewrites/conjugacy.md
      - rewrites/gaussian.md
      - rewrites/discrete.md
      - rewrites/ranges.md
  - After a fit:
      - results.md
      - plots.md
      - predicting.md
      - checking.md
      - comparing.md
      - saving.md
      - many.md
      - symbolic.md
  - Reference:
      - commands.md
      - limits.md
      - benchmarks.md
      - architecture.md
