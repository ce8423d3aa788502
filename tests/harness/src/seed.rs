/// A random seed, or the one in the `SEED` variable. It is printed, so a failed test shows it.
pub fn seed() -> u64 {
    let seed = match std::env::var("SEED") {
        Ok(text) => text.trim().parse().expect("SEED must be a whole number"),
        Err(_) => fastrand::u64(..),
    };
    eprintln!("to repeat this run, set SEED={seed}");
    seed
}
