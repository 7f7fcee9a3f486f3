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
      # Names are split at dots but not at underscores, so that a code or setting is one word.
      separator: '[\s\-.,:/=()`"]+'
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: README.md
      - getting-started/user.md
      - getting-started/admin.md
      - from-dask-gateway.md
  - Use:
      - Clusters:
          - how-to/users/connect.md
          - how-to/users/create-a-cluster.md
          - how-to/users/software.md
          - how-to/users/scale.md
          - how-to/users/wait-in-line.md
          - how-to/users/worker-groups.md
          - how-to/users/watch.md
          - how-to/users/use-and-cost.md
          - how-to/users/share.md
          - how-to/users/other-tools.md
      - Workers elsewhere:
          - how-to/users/several-backends.md
          - how-to/users/join.md
          - how-to/users/htcondor.md
          - how-to/users/grid-engine.md
      - Jobs:
          - how-to/users/run-a-job.md
          - how-to/users/retry-and-chain-jobs.md
          - how-to/users/secrets.md
          - how-to/users/outputs.md
          - how-to/users/maps.md
          - how-to/users/schedules.md
          - how-to/users/notifications.md
          - how-to/users/pipelines.md
      - Spark:
          - how-to/users/spark.md
          - how-to/users/spark-jobs.md
      - how-to/users/console.md
  - Administer:
      - Operations:
          - how-to/admins/deploy.md
          - how-to/admins/reload.md
          - how-to/admins/monitor.md
          - how-to/admins/replicas.md
          - how-to/admins/storage.md
          - how-to/admins/notifications.md
          - how-to/admins/back-up.md
          - how-to/admins/upgrade.md
      - Where clusters run:
          - One machine: how-to/admins/one-machine.md
          - Kubernetes: how-to/admins/kubernetes.md
          - Pods on Kubernetes: how-to/admins/kubernetes-pods.md
          - Warm pools: how-to/admins/warm-pools.md
          - Convert Helm values: how-to/admins/kubernetes-convert.md
          - Hadoop YARN: how-to/admins/yarn.md
          - Slurm, PBS or LSF: how-to/admins/batch-queues.md
          - SSH hosts: how-to/admins/ssh.md
          - how-to/admins/several-backends.md
          - how-to/admins/networks.md
          - how-to/admins/spark.md
      - Who gets in:
          - how-to/admins/logins.md
          - how-to/admins/jupyterhub.md
          - how-to/admins/kerberos.md
          - how-to/admins/oidc.md
          - how-to/admins/tokens.md
      - What they may have:
          - how-to/admins/three-teams.md
          - how-to/admins/options.md
          - how-to/admins/quotas.md
          - how-to/admins/fair-share.md
          - how-to/admins/costs.md
          - how-to/admins/software.md
          - how-to/admins/manage-clusters.md
          - how-to/admins/usage-and-audit.md
  - Extend:
      - how-to/extend/backend.md
      - how-to/extend/batch-queue.md
      - how-to/extend/authenticator.md
      - contributing.md
  - Troubleshoot:
      - For users: troubleshooting/users.md
      - For admins: troubleshooting/admins.md
      - troubleshooting/reason-codes.md
  - Reference:
      - reference/python.md
      - The gateway command: reference/command.md
      - reference/client-settings.md
      - reference/rest-api.md
      - reference/spark-manifests.md
      - reference/settings.md
      - The gateway-server command: reference/server-command.md
      - reference/extension-api.md
      - reference/limits.md
      - glossary.md
  - Understand:
      - architecture.md
      - explanation/security.md
      - explanation/availability.md
      - explanation/performance.md
