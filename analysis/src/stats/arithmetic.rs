//! The kinds of arithmetic that the `roofline` preset counts. Each has a peak rate of its own.

const PEAK: &str = ".sum.peak_sustained_elapsed.per_second";
const TENSOR: &str = "sm__ops_path_tensor_";
pub const FP32: &str = "FP32";

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic<'a> {
    /// With its precision.
    Plain(&'static str),
    /// With the number format, as the metric spells it.
    Tensor(&'a str),
}

impl<'a> Arithmetic<'a> {
    /// What a metric counts, and how many operations each of its counts is.
    pub fn counted_by(metric: &'a str) -> Option<(Self, f64)> {
        let counter = metric.strip_suffix(".sum")?;
        match counter.strip_prefix(TENSOR).and_then(|rest| rest.strip_prefix("src_")) {
            // These variants would count some operations twice.
            Some(format) if format.contains("sparsity") || format.contains("realtime") => None,
            Some(format) => Some((Self::Tensor(format), 1.0)),
            None => Self::of_instruction(counter.strip_prefix("smsp__")?),
        }
    }

    /// What a peak rate limits, and how many operations each of its counts is.
    pub fn limited_by(metric: &'a str) -> Option<(Self, f64)> {
        let counter = metric.strip_suffix(PEAK)?;
        if let Some((_, format)) =
            counter.strip_prefix(TENSOR).and_then(|rest| rest.split_once("src_"))
        {
            return Some((Self::Tensor(format.trim_end_matches("_sparsity_off")), 1.0));
        }
        // Only in single precision is the peak of a multiprocessor's part sure to be its own.
        let of_part = counter.strip_prefix("smsp__").filter(|rest| rest.contains("_ffma_"));
        Self::of_instruction(of_part.or(counter.strip_prefix("sm__"))?)
            .filter(|_| counter.contains("fma"))
    }

    fn of_instruction(counter: &str) -> Option<(Self, f64)> {
        let name =
            counter.strip_prefix("sass_thread_inst_executed_op_")?.strip_suffix("_pred_on")?;
        let (letter, instruction) = name.split_at_checked(1)?;
        let operations = match instruction {
            "add" | "mul" => 1.0,
            "fma" => 2.0,
            _ => return None,
        };
        match letter {
            "f" => Some((Self::Plain(FP32), operations)),
            "d" => Some((Self::Plain("FP64"), operations)),
            // An instruction in half precision takes two numbers at once.
            "h" => Some((Self::Plain("FP16"), 2.0 * operations)),
            _ => None,
        }
    }

    /// Such as `FP64`, `tensor BF16` or `tensor FP16 to FP16`. Most sums are kept in FP32.
    pub fn name(self) -> String {
        match self {
            Self::Plain(precision) => precision.into(),
            Self::Tensor(format) => {
                let format = format.trim_end_matches("_dst_fp32").to_uppercase();
                format!("tensor {}", format.replace("_DST_", " to ").replace('_', "/"))
            }
        }
    }
}
