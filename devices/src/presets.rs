//! Named sets of metrics. Chips spell some differently, so `|` separates the spellings.

use crate::Catalog;

pub const GPU_TIME: &str = "gpu__time_duration.sum";
const ROOFLINE: &str = "roofline";

/// The number formats that tensor cores take, as the chips spell them. No chip has two that overlap.
const TENSOR_FORMATS: [&str; 16] = [
    "fp64",
    "tf32_dst_fp32",
    "bf16_dst_fp32",
    "fp16",
    "fp16_dst_fp16",
    "fp16_dst_fp32",
    "fp16_bf16_tf32_dst_fp32",
    "fp8",
    "fp8_dst_fp16",
    "fp8_dst_fp32",
    "fp4_fp6_fp8_dst_fp16",
    "fp4_fp6_fp8_dst_fp32",
    "fp4_fp6_dst_fp16",
    "fp4_fp6_dst_fp32",
    "fp4_dst_fp32",
    "int8",
];
/// Some chips give the peak of dense matrices only for each instruction. The fastest come first.
const TENSOR_INSTRUCTIONS: [&str; 9] = [
    "",
    "op_utchmma_",
    "op_utcimma_",
    "op_utcomma_",
    "op_utcqmma_",
    "op_hgmma_",
    "op_igmma_",
    "op_hmma_",
    "op_imma_",
];

const PRESETS: &[(&str, &[&str])] = &[
    (
        "memory",
        &[
            GPU_TIME,
            "dram__bytes_read.sum|dram__bytes_op_read.sum",
            "dram__bytes_write.sum|dram__bytes_op_write.sum",
            "dram__throughput.avg.pct_of_peak_sustained_elapsed",
        ],
    ),
    (
        "compute",
        &[
            GPU_TIME,
            "sm__inst_executed.sum",
            "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
            "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
        ],
    ),
    (
        "occupancy",
        &[
            "sm__warps_active.avg.pct_of_peak_sustained_active",
            "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
            "sm__ctas_launched.sum",
        ],
    ),
    (
        "cache",
        &[
            GPU_TIME,
            "l1tex__t_sector_hit_rate.pct",
            "lts__t_sector_hit_rate.pct",
            "l1tex__t_bytes.sum",
            "lts__t_bytes.sum",
        ],
    ),
    (
        ROOFLINE,
        &[
            GPU_TIME,
            "dram__bytes.sum",
            "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_dmul_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_hadd_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_hmul_pred_on.sum",
            "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum",
            "dram__bytes.sum.peak_sustained_elapsed.per_second",
            "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained_elapsed.per_second",
            // A multiprocessor's four parts may share one such unit, and each then claims its peak.
            "sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained_elapsed.per_second",
            "sm__sass_thread_inst_executed_op_hfma_pred_on.sum.peak_sustained_elapsed.per_second",
        ],
    ),
];

pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

/// Those of a preset's metrics that the chip has. `None` if `name` is no preset.
pub fn expand(name: &str, catalog: &dyn Catalog) -> Option<Vec<String>> {
    let (_, members) = PRESETS.iter().find(|(preset, _)| *preset == name)?;
    let on_chip = |spellings: &&'static str| {
        spellings.split('|').find(|spelling| catalog.describe(spelling).is_some())
    };
    let mut all = Vec::from_iter(members.iter().filter_map(on_chip).map(String::from));
    if name == ROOFLINE {
        all.extend(
            TENSOR_FORMATS.iter().filter_map(|format| tensor_roof(format, catalog)).flatten(),
        );
    }
    Some(all)
}

/// The count of a format's operations, and their peak rate. That is the one for dense matrices: the
/// count's own peak is that of sparse ones, which is twice as high.
fn tensor_roof(format: &str, catalog: &dyn Catalog) -> Option<[String; 2]> {
    const PEAK: &str = "sum.peak_sustained_elapsed.per_second";
    let is_on_chip = |name: &String| catalog.describe(name).is_some();
    let count = Some(format!("sm__ops_path_tensor_src_{format}.sum")).filter(is_on_chip)?;
    let dense = TENSOR_INSTRUCTIONS.iter().map(|instruction| {
        format!("sm__ops_path_tensor_{instruction}src_{format}_sparsity_off.{PEAK}")
    });
    let without_sparsity = format!("sm__ops_path_tensor_src_{format}.{PEAK}");
    Some([count, dense.chain([without_sparsity]).find(is_on_chip)?])
}
