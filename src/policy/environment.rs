//! Which of the daemon's environment variables a skill inherits.

/// These name the certificates to trust.
pub const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// These name the data of locales and time zones.
pub const LOCALE_DATA_VARIABLES: &[&str] = &["LOCALE_ARCHIVE", "TZDIR"];

/// A container has its own values for these.
const HOST_VARIABLES: &[&str] = &[
    "PATH",
    "TZ",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

pub fn is_locale(variable: &str) -> bool {
    variable.starts_with("LC_") || matches!(variable, "LANG" | "LANGUAGE")
}

/// Whether a skill on the host inherits this variable. Its name may be in lower case.
pub fn is_inherited(variable: &str) -> bool {
    let name = variable.to_uppercase();
    let lists = [CERTIFICATE_VARIABLES, LOCALE_DATA_VARIABLES, HOST_VARIABLES];
    is_locale(&name) || lists.iter().any(|list| list.contains(&name.as_str()))
}
