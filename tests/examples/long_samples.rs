//! Writes to stdout the trace of an hour in which each of 16 threads has another stack at every tick,
//! out of 20,000 that are 40 frames deep. Two cores could not record that.

use nvtx_protocol::frame::{ChunkId, Frame};
use nvtx_protocol::header::{Description, Header};
use nvtx_protocol::record::{Head, Record};
use nvtx_protocol::sampling::{Function, SampledThread, Sampler, Samples, Stack, State, Tick};
use std::io::{self, Write};

const THREADS: u32 = 16;
const STACKS: u32 = 20_000;
const DEPTH: u32 = 40;
const INTERVAL_NS: u64 = 1_000_000_000 / 199;
/// The sampler sends this many ticks at once, and its chunks hold about that many records.
const TICKS_A_RECORD: u64 = 12;
const RECORDS_A_CHUNK: u64 = 6000;
const CHUNKS: u64 = 10;

/// What each chunk must define. The stacks share all but their last five frames.
fn definitions() -> Samples {
    let thread = |tid| SampledThread {
        pid: 1,
        tid,
        since_ns: 1,
        program: "busy".into(),
        ..Default::default()
    };
    let function = |number| Function {
        name: format!("a::rather::long::function_{number}"),
        module: "libwork.so".into(),
        ..Default::default()
    };
    let mut stacks = Vec::from_iter((0..DEPTH - 5).map(|depth| Stack {
        caller: depth,
        function: depth,
        line: 1,
    }));
    for (index, level) in (0..STACKS).flat_map(|index| (0..5).map(move |level| (index, level))) {
        let caller = if level == 0 { DEPTH - 5 } else { stacks.len() as u32 };
        stacks.push(Stack { caller, function: (index * 5 + level) % 3000, line: index });
    }
    Samples {
        threads: (1..=THREADS).map(thread).collect(),
        functions: (0..3000).map(function).collect(),
        stacks,
        ..Default::default()
    }
}

fn main() -> io::Result<()> {
    let (mut out, mut random) = (io::stdout().lock(), fastrand::Rng::with_seed(1));
    out.write_all(&Header::encode(1, &Description::default()))?;
    for chunk in 0..CHUNKS {
        let sampler =
            Sampler { interval_ns: INTERVAL_NS, method: "perf".into(), ..Sampler::default() };
        let mut body = [Record::Head(Head::default()), Record::Sampler(sampler)]
            .map(|record| record.encoded())
            .concat();
        let mut samples = definitions();
        for record in chunk * RECORDS_A_CHUNK..(chunk + 1) * RECORDS_A_CHUNK {
            let mut change = |thread| {
                [thread, State::code(Some(State::Running)), DEPTH + 5 * random.u32(..STACKS)]
            };
            let tick = |_| Tick {
                elapsed_ns: INTERVAL_NS,
                changes: (0..THREADS).flat_map(&mut change).collect(),
            };
            samples.ticks = (0..TICKS_A_RECORD).map(tick).collect();
            samples.after_ns = 1 + record * TICKS_A_RECORD * INTERVAL_NS;
            Record::Samples(std::mem::take(&mut samples)).append_to(&mut body);
        }
        out.write_all(
            &Frame::piece(
                ChunkId { process: 1, thread: 1, sequence: chunk as u32 },
                0,
                &body,
                true,
            )
            .encode(),
        )?;
        out.write_all(&body)?;
    }
    Ok(())
}
