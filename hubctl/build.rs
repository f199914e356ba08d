fn main() {
    // The chart is built in, and the macro that does so cannot tell Cargo.
    println!("cargo::rerun-if-changed=../deploy/charts/fairlead-agent");
}
