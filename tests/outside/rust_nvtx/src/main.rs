//! Wide strings and a lock, through NVIDIA's Rust crate.

fn main() {
    let text = nvtx::Str::from_str_lossy;
    let domain = nvtx::Domain::new(text("größe"));
    nvtx::name_current_thread(text("主"));
    let _range = domain.range(text("wide 🦀"));
    let lock = domain.user_sync(text("Schloß"));
    lock.acquire().failed().acquire().success().release();
}
