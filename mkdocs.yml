site_name: mqgnn
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false  # It would come from another host.
exclude_docs: __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - install.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/classify-nodes.md
      - guides/score-transactions.md
      - guides/recommend.md
      - guides/knowledge-graph.md
      - guides/tables.md
      - guides/pytorch-model.md
      - guides/cluster.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - glossary.md
  - Your data: [data.md, tables.md, events.md]
  - Learning: [training.md, methods.md, links.md, embeddings.md, python.md]
  - Using a model: [predicting.md, judging.md, serving.md]
  - Scaling up: [launch.md, cluster.md, strategies.md, gpu.md, deploy.md, distdgl.md, performance.md]
  - The inside: [architecture.md, formats.md, extending.md, development.md]
