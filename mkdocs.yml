# `make docs` builds the manual with these settings. Any warning fails the build.
site_name: cluster-gateway
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: |
  /_site/*.py
  __pycache__/
hooks: [docs/_site/hooks.py]
extra_css: [_site/style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Or else each page would fetch fonts from another site.
  icon:
    logo: material/lan
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey, accent: blue}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey, accent: blue}

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

plugins:
  - search:
      # A search for `timeout` or `quota` then also finds `idle_timeout` and `Gateway.quotas`.
      separator: '[\s\-_.,:/=()`"]+'
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
