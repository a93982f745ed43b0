fn main() {
    // The presets are embedded, and cargo cannot see that by itself.
    println!("cargo::rerun-if-changed=skills");
}
