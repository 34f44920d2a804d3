site_name: neurofuzz
site_description: Find the inputs that make a neural stimulus encoder break a safety limit

theme:
  name: material
  font: false  # the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections]

hooks: [scripts/mkdocs_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_", "^__call__$", "!^model_config$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  anchors: warn
  omitted_files: info  # tests/docs/test_site.py reports these

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Assessments: assess.md
  - Guides:
      - Describe a model:
          - Models: models.md
          - Devices and time: devices.md
          - Patients: patients.md
          - Closed loops: closed-loops.md
          - Classifiers and VNN-LIB: networks.md
      - Find violations:
          - The default search: search.md
          - Scenes and fragility: scenes.md
          - From Python: python.md
          - The report: report.md
          - Regressions and CI: regressions.md
          - Speed and scale: speed.md
      - Gather evidence:
          - Recordings: recordings.md
          - Proofs: proofs.md
          - Estimates: estimates.md
          - Testing runtimes: runtimes.md
          - Comparing strategies: paper.md
      - Fix a model:
          - The limiter: limiter.md
          - How a limiter is proved: limiter-proofs.md
          - Hardening: hardening.md
          - A guard at run time: guard.md
      - Work as a team:
          - The web service: web.md
          - Deployment: deployment.md
  - Reference:
      - The target file: target.md
      - Commands and runs: runs.md
      - Strategies: strategies.md
      - Python API: api.md
      - Web API: web-api.md
      - Faults found in runtimes: disagreements.md
      - Benchmarks: benchmarks.md
      - Glossary: glossary.md
      - Architecture: architecture.md
