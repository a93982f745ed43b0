//! What runs inside a sandbox. It imports only [`crate::wire`].

pub async fn run() -> anyhow::Result<()> {
    anyhow::bail!("this build has no engine")
}
