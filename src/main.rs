fn main() -> std::process::ExitCode {
    nonnaclaw::cli::main()
}
