# Resolves or installs a package from npm. See installer.rs for its input and output.
export npm_config_registry="$REGISTRY" npm_config_globalconfig="$HOME/no-npmrc"
export npm_config_omit_lockfile_registry_resolved=true npm_config_lockfile_version=3
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
export npm_config_fetch_retries=0 npm_config_logs_max=0
# Newer versions of npm skip install scripts without this. Here the container confines them.
export npm_config_dangerously_allow_all_scripts=true

manifest() {
    printf '{"dependencies": {"%s": "%s"}}\n' "$NAME" "$VERSION" >package.json
}

resolve() {
    manifest
    "$INSTALLER" install --package-lock-only --ignore-scripts >&2
    cat package-lock.json
}

install() {
    manifest
    cat >package-lock.json
    "$INSTALLER" ci --foreground-scripts >&2
    "$INTERPRETER" -p '
        const entry = require("./package-lock.json").packages["node_modules/" + process.env.NAME];
        Object.keys(entry.bin ?? {}).join("\n")'
}
