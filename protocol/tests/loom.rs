//! Every interleaving of the shared protocols. `scripts/test` runs this with `--cfg loom`.

#![cfg(loom)]

use loom::sync::Arc;
use loom::thread;
use nvtx_protocol::atomic::{AtomicU64, Ordering};
use nvtx_protocol::control::{Control, FIXED_WORDS};
use nvtx_protocol::frame::Seal;
use nvtx_protocol::progress::{Follower, Progress};

/// Stands for plain memory: with relaxed accesses, loom shows a stale value wherever the
/// protocol fails to order them.
fn memory(words: usize) -> Arc<Vec<AtomicU64>> {
    Arc::new((0..words).map(|_| AtomicU64::new(0)).collect())
}

fn write_two_events(
    progress: &Arc<Progress>,
    body: &Arc<Vec<AtomicU64>>,
) -> thread::JoinHandle<()> {
    let (progress, body) = (progress.clone(), body.clone());
    thread::spawn(move || {
        for at in 0..2 {
            body[at].store(at as u64 + 1, Ordering::Relaxed);
            progress.publish(at + 1);
        }
        progress.seal(Seal::of(&[], true));
    })
}

#[test]
fn published_bytes_are_whole() {
    loom::model(|| {
        let (progress, body) = (Arc::new(Progress::default()), memory(2));
        let writer = write_two_events(&progress, &body);
        let (used, sealed) = progress.observe();
        assert!(!sealed || used == 2);
        for at in 0..used {
            assert_eq!(body[at].load(Ordering::Relaxed), at as u64 + 1);
        }
        writer.join().unwrap();
    });
}

#[test]
fn a_handed_over_chunk_ships_each_byte_once() {
    loom::model(|| {
        let (progress, body) = (Arc::new(Progress::default()), memory(2));
        let writer = write_two_events(&progress, &body);
        let (mut follower, mut shipped) = (Follower::default(), Vec::new());
        let mut ship = || {
            follower.fresh(progress.observe()).is_some_and(|fresh| {
                shipped.extend(fresh.bytes.clone().map(|at| body[at].load(Ordering::Relaxed)));
                follower.take(&fresh);
                fresh.last
            })
        };
        let finished_early = ship() || ship();
        writer.join().unwrap();
        assert!(finished_early || ship());
        assert_eq!(shipped, [1, 2]);
    });
}

#[test]
fn allocations_never_overlap_or_pass_the_limit() {
    loom::model(|| {
        let words = memory(FIXED_WORDS);
        let theirs = words.clone();
        let other = thread::spawn(move || Control::new(&theirs).allocate(64, 150));
        let control = Control::new(&words);
        let mut places =
            [control.allocate(64, 150), control.allocate(64, 150), other.join().unwrap()];
        places.sort();
        assert_eq!(places, [None, Some(0), Some(64)]);
    });
}

#[test]
fn a_ring_slot_has_one_owner_at_a_time() {
    const DEAD: u64 = 9;
    loom::model(|| {
        let (words, slot) = (memory(FIXED_WORDS + 1), memory(1));
        Control::new(&words).claim(DEAD, |_| true).unwrap();
        let contend = |process| {
            let (words, slot) = (words.clone(), slot.clone());
            thread::spawn(move || {
                let control = Control::new(&words);
                let Some(claim) = control.claim(process, |owner| owner != DEAD) else { return 0 };
                slot[0].store(slot[0].load(Ordering::Relaxed) + 1, Ordering::Relaxed);
                control.release(claim.slot);
                1
            })
        };
        let claims: u64 = [contend(1), contend(2)].map(|one| one.join().unwrap()).iter().sum();
        assert!(claims > 0);
        assert_eq!(slot[0].load(Ordering::Relaxed), claims);
    });
}
