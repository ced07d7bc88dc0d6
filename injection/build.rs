fn main() {
    // Callbacks, a thread destructor and a signal handler point into the library, so `dlclose`
    // must never unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
