//! Link options of the library.

fn main() {
    // Fork handlers and resolver threads may still run its code after Perl has unloaded the XS object.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
