# Resolves or installs a package from PyPI. See installer.rs for its input and output.
export UV_DEFAULT_INDEX="$REGISTRY" UV_INDEX_URL="$REGISTRY" UV_PYTHON="$INTERPRETER"
export UV_NO_CONFIG=1 UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy UV_COMPILE_BYTECODE=1
export PIP_INDEX_URL="$REGISTRY" PIP_CONFIG_FILE=/dev/null PIP_DISABLE_PIP_VERSION_CHECK=1
export PIP_NO_INPUT=1 PIP_RETRIES=1 PIP_PROGRESS_BAR=off
case "$REGISTRY" in http:*) export PIP_TRUSTED_HOST="$REGISTRY_HOST" ;; esac

# pip stays in the installer's HOME, apart from the package.
pip() {
    [ -d "$HOME/pip" ] || "$INTERPRETER" -m venv "$HOME/pip"
    "$HOME/pip/bin/python" -m pip "$@"
}

resolve() {
    echo "$CONSTRAINTS" >constraints.txt
    if [ "$INSTALLER" ]; then
        echo "$REQUIREMENT" | "$INSTALLER" pip compile --python "$INTERPRETER" --generate-hashes \
            --no-header --no-annotate -c constraints.txt -
    else
        pip install --dry-run --ignore-installed --report report.json -c constraints.txt "$REQUIREMENT" >&2
        "$INTERPRETER" -I -c '
import json
for entry in json.load(open("report.json", encoding="utf-8"))["install"]:
    digest = entry["download_info"].get("archive_info", {}).get("hash", "").replace("=", ":")
    print("{name}=={version}".format(**entry["metadata"]), "--hash=" + digest)'
    fi
}

add_to_venv() {
    if [ "$INSTALLER" ]; then
        "$INSTALLER" pip install --python "$PWD/venv/bin/python" "$@"
    else
        pip --python "$PWD/venv/bin/python" install "$@"
    fi
}

install() {
    cat >requirements.txt
    "$INTERPRETER" -m venv --without-pip venv >&2
    add_to_venv --require-hashes --no-deps -r requirements.txt >&2
    # This fails if the package needs more here than on the machine that resolved it.
    echo "$CONSTRAINTS" >"$HOME/constraints.txt"
    add_to_venv --quiet --no-index -c "$HOME/constraints.txt" "$REQUIREMENT" >&2
    venv/bin/python -I -c '
import importlib.metadata, os
for file in importlib.metadata.files(os.environ["NAME"]):
    if file.parts[0] == ".." and file.parent.name == "bin":
        print(file.name)'
}
