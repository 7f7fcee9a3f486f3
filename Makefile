# Every target does its own set-up, in .venv, from a plain Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
TEST_PROCESSES ?= 4

.PHONY: run test lint docs serve-docs constraints test-browser test-system test-postgres test-kubernetes test-yarn
.PHONY: test-spark test-spark-local test-spark-kubernetes test-prefect test-s3 test-simulation
.PHONY: test-software test-sites test-diagnostics test-processes test-pipelines
.PHONY: test-slurm test-ssh test-auth test-proxies test-networks test-upgrade simulate chaos bench bench-kubernetes
.PHONY: bench-queues

run: .venv/with-server
	@exec $(BIN)/gateway-server $(ARGS)

# Many tests wait for processes, so more of them run at once than there are cores.
test: .venv/with-dev
	$(PYTEST) --numprocesses $(TEST_PROCESSES) --dist worksteal $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Chromium and nginx.
test-browser: .venv/with-dev
	$(PYTEST) tests/browser $(ARGS)

# Needs root. The accounts that it uses exist only in its own mount namespace.
test-system: .venv/with-dev .cache/software/installed
	tests/rigs/with-accounts $(PYTEST) tests/system $(ARGS)

# Needs Chromium, configurable-http-proxy, and MIT Kerberos's KDC and headers.
test-auth: .venv/with-dev-auth
	$(PYTEST) tests/auth $(ARGS)

# Needs nginx, tinyproxy and promtool.
test-proxies: .venv/with-dev
	$(PYTEST) tests/proxies $(ARGS)

# These start many gateways and programs, and wait for them to die, which would slow `make test`.
test-diagnostics test-processes test-pipelines: test-%: .venv/with-dev
	$(PYTEST) tests/$* $(ARGS)

test-simulation: .venv/with-dev
	$(PYTEST) tests/simulation --timeout 1200 $(ARGS)

simulate: .venv/with-dev
	$(PYTEST) tests/simulation --seeds 1000 --timeout 0 --numprocesses auto --dist worksteal $(ARGS)

# Needs what test-postgres needs.
chaos: .venv/with-dev
	$(PYTEST) tests/postgres/test_chaos.py --kills 50 --capture no $(ARGS)

# Starts an S3 server on loopback, which needs micromamba.
test-s3: .venv/with-dev .cache/s3/installed
	$(PYTEST) tests/s3 $(ARGS)

.cache/s3/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.cache/s3" --channel conda-forge rclone=1.73.3
	@touch $@

# These test rules more than queries, so only `make test` runs them, on SQLite.
NOT_ABOUT_SQL := agent_pacing agents console groups guests login login_link notices reload roles \
	scraping token_rights

# Needs nginx and a PostgreSQL server's programs. It starts private ones.
test-postgres: .venv/with-dev
	$(PYTEST) --postgres tests/postgres tests/server/api tests/server/registry \
		tests/server/blobs tests/server/reconciler/test_reconciler.py \
		$(NOT_ABOUT_SQL:%=--ignore tests/server/api/test_%.py) $(ARGS)

# Needs a PostgreSQL server's programs, and a clone that has the history of the releases.
test-upgrade: .venv/with-dev
	$(PYTEST) tests/upgrade $(ARGS)

# Starts a one-node Kubernetes, which needs root, Debian and micromamba.
# With TEST_KUBECONFIG it uses that cluster instead; see docs/contributing.md.
ifdef TEST_KUBECONFIG
test-kubernetes: .venv/with-dev .cache/software/installed
	KUBECONFIG="$(TEST_KUBECONFIG)" $(PYTEST) tests/kubernetes $(ARGS)
else
test-kubernetes: .venv/with-dev .cache/kubernetes/installed .cache/software/installed
	$(BIN)/python -m tests.rigs.kubernetes $(PYTEST) tests/kubernetes $(ARGS)
endif

.cache/kubernetes/installed:
	tests/rigs/apt-install containerd runc containernetworking-plugins iptables iproute2 openssl postgresql
	micromamba create --quiet --yes --prefix "$(CURDIR)/.cache/kubernetes" --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 \
		kubernetes-helm=4.2.0 etcd=3.4.16 coredns=1.8.4
	@touch $@

# Starts a two-node Kubernetes, with an ingress and the image that the Dockerfile gives.
.PHONY: test-sites-kubernetes
test-sites: test-sites-kubernetes
test-sites-kubernetes: .venv/with-dev .cache/kubernetes/installed .cache/ingress/installed \
		.cache/release/installed .cache/base-image/installed
	$(BIN)/python -m tests.rigs.kubernetes --two-nodes $(PYTEST) tests/sites/kubernetes $(ARGS)

.cache/ingress/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge traefik=3.7.1
	@touch $@

.cache/release/installed:
	tests/rigs/apt-install buildah
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge actionlint=1.7.12
	@touch $@

.cache/base-image/installed: constraints.txt pyproject.toml | .venv/with-dev
	tests/rigs/apt-install mmdebstrap
	tests/rigs/kubernetes/make-base-image $(@D)
	@touch $@

# Starts a one-node Hadoop, which needs root and Debian.
test-yarn: .venv/with-dev .cache/hadoop/installed
	$(BIN)/python -m tests.rigs.yarn $(PYTEST) tests/yarn $(ARGS)

.cache/hadoop/installed: tests/rigs/yarn/pom.xml
	tests/rigs/apt-install openjdk-17-jre-headless maven iproute2
	rm -rf .cache/hadoop
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$(CURDIR)/.cache/hadoop/jars"
	@touch $@

# These start a Slurm and two SSH hosts, which needs root and Debian.
test-slurm test-ssh: test-%: .venv/with-dev .cache/site/installed
	tests/rigs/with-accounts $(BIN)/python -m tests.rigs.site $(PYTEST) tests/$* $(ARGS)

.cache/site/installed:
	tests/rigs/apt-install slurmctld slurmd slurm-client slurm-wlm-torque munge openssh-server \
		sudo iproute2 slurmdbd slurm-wlm-mysql-plugin mariadb-server-core
	@mkdir -p $(@D) && touch $@

# Hadoop with Kerberos, and the doctor on Slurm and SSH hosts. These need root and Debian.
.PHONY: test-sites-yarn test-sites-doctor
test-sites: test-sites-yarn test-sites-doctor
test-sites-yarn: .venv/with-dev-auth .cache/hadoop/installed
	tests/rigs/apt-install openjdk-17-jdk-headless krb5-kdc krb5-admin-server krb5-user
	tests/rigs/with-accounts $(BIN)/python -m tests.rigs.yarn --kerberos $(PYTEST) tests/sites/yarn $(ARGS)

test-sites-doctor: .venv/with-dev .cache/site/installed
	tests/rigs/with-accounts $(BIN)/python -m tests.rigs.site $(PYTEST) tests/sites/doctor $(ARGS)

# Puts Kubernetes and Slurm behind firewalls, and needs what they need. Spark's packages have pandas.
test-networks: .venv/with-dev .cache/networks/installed .cache/kubernetes/installed \
		.cache/site/installed .cache/spark/installed
	$(BIN)/python -m tests.rigs.kubernetes tests/rigs/with-accounts $(BIN)/python -m tests.rigs.networks \
		env PYTHONPATH="$(call packages_of,spark)" $(PYTEST) tests/networks $(ARGS)

.cache/networks/installed:
	tests/rigs/apt-install nftables vde-switch vde-wirefilter
	@mkdir -p $(@D) && touch $@

# Needs Java 17 or later, and for its second half what test-kubernetes needs.
test-spark: test-spark-local test-spark-kubernetes

test-spark-local: .cache/spark/installed
	PYTHONPATH="$(call packages_of,spark)" $(PYTEST) tests/spark/test_local.py $(ARGS)

test-spark-kubernetes: .cache/spark/installed .cache/kubernetes/installed
	PYTHONPATH="$(call packages_of,spark)" $(BIN)/python -m tests.rigs.kubernetes \
		$(PYTEST) tests/spark/test_kubernetes.py $(ARGS)

test-prefect: .cache/prefect/installed
	PYTHONPATH="$(call packages_of,prefect)" $(PYTEST) tests/prefect $(ARGS)

# Apart from .venv, where pandas would slow the start of every Dask process in every test.
packages_of = $(shell echo $(CURDIR)/.cache/$(1)/lib/python*/site-packages)
requirement_spark := pyspark[connect]
requirement_prefect := prefect-dask

.cache/spark/installed .cache/prefect/installed: .cache/%/installed: constraints.txt | .venv/with-dev
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-script-location \
		--constraint constraints.txt --prefix $(@D) '$(requirement_$*)'
	@touch $@

# Needs micromamba. Its tests serve the packages that are fetched here from an index on loopback.
test-software: .venv/with-dev .cache/software/installed
	$(PYTEST) tests/software $(ARGS)

.cache/software/installed: constraints.txt tests/rigs/fetch_packages.py | .venv/with-dev
	$(BIN)/python -m tests.rigs.fetch_packages
	@touch $@

# Services and versions that sites have, and that take too long for CI. Needs root, Debian,
# micromamba, and what test-browser and test-postgres need.
test-sites: .venv/with-dev .cache/software/installed .cache/keycloak/installed .cache/kubernetes/installed
	$(PYTEST) tests/sites $(ARGS)

.cache/keycloak/installed:
	tests/rigs/apt-install openjdk-17-jre-headless maven pgbouncer
	mvn --quiet --batch-mode dependency:copy -DoutputDirectory="$(CURDIR)/$(@D)" \
		-Dartifact=org.keycloak:keycloak-quarkus-dist:26.0.7:tar.gz
	mkdir -p $(@D)/distribution
	tar --extract --strip-components 1 --directory $(@D)/distribution --file $(@D)/*.tar.gz
	@touch $@

bench: .venv/with-dev .cache/dask-gateway/installed .cache/software/installed
	$(BIN)/python -m benchmarks $(ARGS)

bench-kubernetes: .venv/with-dev .cache/kubernetes/installed
	$(BIN)/python -m tests.rigs.kubernetes $(BIN)/python -m benchmarks.kubernetes $(ARGS)

# Needs what test-slurm and test-yarn need.
bench-queues: .venv/with-dev .cache/site/installed .cache/hadoop/installed
	tests/rigs/with-accounts $(BIN)/python -m tests.rigs.site $(BIN)/python -m benchmarks.queues slurm $(ARGS)
	$(BIN)/python -m tests.rigs.yarn $(BIN)/python -m benchmarks.queues yarn $(ARGS)

# With the same Dask, NumPy and Bokeh as ours.
.cache/dask-gateway/installed: constraints.txt
	$(PYTHON) -m venv .cache/dask-gateway
	.cache/dask-gateway/bin/pip install --quiet --constraint constraints.txt \
		dask-gateway 'dask-gateway-server[local]==2026.3.0' 'dask[array]' bokeh
	@touch $@

# Builds the manual into build/site, checks its links and anchors, and runs its examples.
docs: .venv/with-dev
	$(BIN)/mkdocs build
	$(PYTEST) tests/docs $(ARGS)

serve-docs: .venv/with-dev
	$(BIN)/mkdocs serve --dev-addr 127.0.0.1:8080

# .cache/served has the packages that only the index of the software tests serves.
constraints: .venv/with-dev-auth
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev-auth]'
	: > constraints.txt
	$(MAKE) --old-file=.venv/with-dev .cache/spark/installed .cache/prefect/installed
	rm -rf .cache/served
	$(BIN)/python -m pip install --quiet --no-compile --no-warn-script-location \
		--prefix .cache/served joblib py-rattler xarray
	PYTHONPATH="$$(printf '%s:' $(foreach name,spark prefect served,.cache/$(name)/lib/*/site-packages))" \
		$(BIN)/python -m pip list --format freeze --exclude cluster-gateway --exclude pip > constraints.txt

.venv/with-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@ $(if $(filter dev-auth,$*),.venv/with-dev)
