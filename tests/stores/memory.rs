//! The memory store's bound, against what it really allocates.

use std::time::Duration;

use allocation_counter::{AllocationInfo, measure};
use bytes::Bytes;
use futures_util::FutureExt;
use onceward_server::store::{Claim, HistoryChange, MemoryStore, State, Store, StoreErrorKind, Update};

use crate::support::{HOUR, claim, id, moved, settle, won};

const CAPACITY: usize = 4 << 20;
/// What the smallest tables take, however few records they hold.
const TABLES: usize = 32 << 10;

/// The memory store never waits, so its calls run on this thread, whose allocations are the ones counted.
fn now<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().unwrap()
}

/// With the 16 bytes that an allocator adds to a block, on average.
fn footprint(heap: AllocationInfo) -> usize {
    usize::try_from(heap.bytes_current + 16 * heap.count_current).unwrap()
}

/// Claims keys until the store is full, finishes and replays each, and says how many it took.
fn fill(store: &MemoryStore, claim: impl Fn(u64) -> Claim, finish: impl Fn(u64) -> Update) -> u64 {
    for key in 0.. {
        match now(store.claim(claim(key))) {
            Err(error) if error.kind() == StoreErrorKind::Full => return key,
            claimed => assert!(won(claimed)),
        }
        assert!(now(store.update(finish(key))).unwrap());
        assert!(!won(now(store.claim(claim(key)))));
    }
    unreachable!()
}

#[test]
fn the_default_store_holds_what_its_documentation_says() {
    let (store, mut keys) = (MemoryStore::new(), 0);
    let claim = |key| Claim { head: vec![0; 120].into(), ..claim(key, 1) };
    let real = footprint(measure(|| keys = fill(&store, claim, |key| settle(key, 1, vec![0; 300]))));
    println!("{keys} records take {real} bytes, and are charged {}", store.used());
    assert!((190_000..220_000).contains(&keys), "{keys} records");
    assert!((store.used() * 2 / 3..=store.used()).contains(&real));
}

#[test]
fn no_shape_of_record_takes_more_than_it_is_charged() {
    type Shape = fn() -> Bytes;
    let shapes: [(&str, Shape); 4] = [
        ("one byte", || vec![0].into()),
        ("large", || vec![0; 20_000].into()),
        ("a slice of a read buffer", || Bytes::from(vec![0; 8192]).slice(..10)),
        ("a vector with room to spare", || Vec::with_capacity(8192).into()),
    ];
    for (shape, bytes) in shapes {
        for state in [State::Running, State::Parked, State::Finished] {
            let store = MemoryStore::with_capacity(CAPACITY);
            let claim = |key| Claim { head: bytes(), request: bytes(), ..claim(key, 1) };
            let finish = |key| Update {
                history: Some(HistoryChange::Replace(bytes())),
                response: Some(bytes()),
                ..moved(key, 1, state, HOUR)
            };
            let real = footprint(measure(|| _ = fill(&store, claim, finish)));
            assert!(
                real <= store.used() + TABLES,
                "{shape}, {state:?}: {real} bytes are charged {}",
                store.used()
            );
            assert!(store.used() <= CAPACITY);
        }
    }
}

#[test]
fn reaping_gives_back_all_the_memory() {
    let store = MemoryStore::with_capacity(8 * CAPACITY);
    let left = footprint(measure(|| {
        let keys = fill(&store, |key| claim(key, 1), |key| moved(key, 1, State::Finished, Duration::ZERO));
        assert_eq!(now(store.reap(usize::MAX)).unwrap() as u64, keys);
    }));
    assert_eq!(store.used(), 0);
    assert!(left <= TABLES, "{left} bytes are left");
    assert!(won(now(store.claim(claim(0, 1)))));
}

#[test]
fn a_full_store_evicts_nothing_and_can_still_settle_every_running_record() {
    let store = MemoryStore::with_capacity(CAPACITY);
    let keys = fill(&store, |key| claim(key, 1), |key| moved(key, 1, State::Running, HOUR));
    let too_large = now(store.update(settle(0, 1, vec![0; CAPACITY / 4]))).unwrap_err();
    assert_eq!(too_large.kind(), StoreErrorKind::Full);
    assert_eq!(now(store.read(&id(0))).unwrap().unwrap().state, State::Running);

    let rest = Some(vec![0; CAPACITY - store.used()].into());
    assert!(now(store.update(Update { response: rest, ..moved(0, 1, State::Running, HOUR) })).unwrap());
    for key in 1..keys {
        assert!(now(store.update(settle(key, 1, vec![7; 512]))).unwrap());
    }
    assert_eq!(store.used(), CAPACITY);
    assert_eq!(now(store.reap(usize::MAX)).unwrap(), 0);
    assert_eq!(now(store.claim(claim(keys, 1))).unwrap_err().kind(), StoreErrorKind::Full);
    assert!((0..keys).all(|key| !won(now(store.claim(claim(key, 2))))));
}
