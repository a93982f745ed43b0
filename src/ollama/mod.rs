//! A stand-alone MCP server for Ollama. It imports nothing of ours.

pub async fn run() -> anyhow::Result<()> {
    anyhow::bail!("this build has no Ollama server")
}
