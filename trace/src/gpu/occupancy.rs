//! How much of a multiprocessor a kernel's blocks can fill.

use nvtx_protocol::gpu::{Dim3, Multiprocessor, Properties};

const WARP_THREADS: u64 = 32;
/// Each of a multiprocessor's schedulers has its share of the registers, and gives them to a warp in
/// units. Shared memory goes to a block in units too.
const SCHEDULERS: u64 = 4;
const REGISTER_UNIT: u64 = 256;
const SHARED_UNIT: u64 = 128;

/// The warps that can be resident, in percent of the most that it holds.
pub fn theoretical_occupancy(
    block: Dim3,
    kernel: &Properties,
    limits: Multiprocessor,
) -> Option<f64> {
    let threads =
        block.sides().into_iter().try_fold(1, |all: u64, side| all.checked_mul(side.into()))?;
    let (warps, most_warps) =
        (threads.div_ceil(WARP_THREADS), u64::from(limits.threads) / WARP_THREADS);
    let warp_registers =
        (u64::from(kernel.registers?) * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
    let shared = (u64::from(kernel.shared_bytes?) + u64::from(limits.reserved_shared_bytes))
        .next_multiple_of(SHARED_UNIT);
    let by_registers = (u64::from(limits.registers) / SCHEDULERS).checked_div(warp_registers);
    let blocks = [
        Some(most_warps.checked_div(warps)?),
        by_registers.map(|each| each * SCHEDULERS / warps),
        u64::from(limits.shared_bytes).checked_div(shared),
        Some(limits.blocks.into()),
    ];
    let resident = blocks.into_iter().flatten().min()? * warps;
    (most_warps > 0).then(|| 100.0 * resident as f64 / most_warps as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_can_be_the_limit() {
        let (threads, registers, shared_bytes) = (2048, 65_536, 167_936);
        let a100 = Multiprocessor {
            threads,
            blocks: 32,
            registers,
            shared_bytes,
            reserved_shared_bytes: 1024,
        };
        for (threads, registers, shared_bytes, percent) in [
            (128, 32, 0, 100.0),
            (32, 16, 0, 50.0),
            (256, 122, 0, 25.0),
            (128, 32, 49_152, 18.75),
            (96, 40, 0, 75.0),
        ] {
            let kernel = Properties {
                registers: Some(registers),
                shared_bytes: Some(shared_bytes),
                ..Properties::default()
            };
            assert_eq!(theoretical_occupancy([threads, 1, 1].into(), &kernel, a100), Some(percent));
        }
    }
}
