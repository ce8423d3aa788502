//! Compiles the service with protox, so that nobody has to install protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(tonic_prost_build::configure().compile_fds(protox::compile(["payments.proto"], ["proto"])?)?)
}
