use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
/// With the default of a second, a busy server holds about twice the memory that it uses.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 100;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // SAFETY: it is unsafe only beside other threads, and none has started.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MILLISECONDS) };
    deedbook::cli::main()
}
