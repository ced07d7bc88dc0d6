//! The functions of `include/nvtx_metrics.h`, where each is documented.

use crate::measuring::allowed_replay;
use crate::{config, os};
use nvtx_devices::{Gpu, Measurement, MetricsError, cpu};
use nvtx_protocol::limits;
use nvtx_settings::Replay;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

type MetricCallback =
    unsafe extern "C" fn(*const c_char, *const c_char, *const c_char, *mut c_void);

fn optional_device(device: c_int) -> Option<i32> {
    (device >= 0).then_some(device)
}

/// Copies `text` into the caller's buffer, cut to fit.
///
/// # Safety
/// `message` is null or has room for `size` bytes.
unsafe fn write_message(text: &str, message: *mut c_char, size: usize) {
    if !message.is_null() && size > 0 {
        let text = limits::cut(text.as_bytes(), size - 1);
        // SAFETY: the caller's promise, and the text leaves room for its terminator.
        unsafe {
            message.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
            message.add(text.len()).write(0);
        }
    }
}

/// # Safety
/// `names` points to `count` C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvtx_metrics_start(
    names: *const *const c_char,
    count: usize,
    device: c_int,
) -> Option<Box<Measurement>> {
    let name = |index| {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(names.as_ref().map(|_| *names.add(index))?.as_ref()?) };
        Some(text.to_string_lossy().trim().to_lowercase())
    };
    os::with_signals_blocked(|| {
        let (names, settings) = ((0..count).map(name).collect::<Option<_>>()?, config::settings());
        let is_forced = settings.measuring.replay == Replay::KernelForced;
        let asked = if is_forced { Replay::KernelForced } else { Replay::Kernel };
        let replay = allowed_replay(asked, crate::rank::placement_at_start())
            .unwrap_or(nvtx_devices::Replay::Instances);
        Some(Box::new(Measurement::start(
            names,
            optional_device(device),
            replay,
            settings.cupti_path.as_deref(),
        )))
    })?
}

/// # Safety
/// `values` is null or has room for a value for each name, and as for [`write_message`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvtx_metrics_stop(
    measurement: Option<Box<Measurement>>,
    values: *mut f64,
    message: *mut c_char,
    message_size: usize,
) -> c_int {
    let Some((found, errors)) =
        os::with_signals_blocked(|| measurement.map(|started| started.stop())).flatten()
    else {
        // SAFETY: the caller's promise.
        unsafe { write_message("no measurement was started", message, message_size) };
        return -1;
    };
    let causes: Vec<_> = errors.iter().map(MetricsError::to_string).collect();
    // SAFETY: the caller's promise.
    unsafe {
        write_message(&causes.join("\n"), message, message_size);
        for (index, value) in found.iter().enumerate().filter(|_| !values.is_null()) {
            values.add(index).write(value.unwrap_or(f64::NAN));
        }
    }
    found.iter().filter(|value| value.is_none()).count() as c_int
}

fn gpu_metrics(device: c_int) -> Result<Vec<[String; 3]>, MetricsError> {
    let (gpu, context) =
        Gpu::of_device(config::settings().cupti_path.as_deref(), optional_device(device))?;
    let listed = gpu.catalog(context)?.list()?.into_iter();
    Ok(listed.map(|(name, _, description)| [name, description.unit, description.text]).collect())
}

/// # Safety
/// `each` is null or takes `user`, and as for [`write_message`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvtx_metrics_list(
    device: c_int,
    each: Option<MetricCallback>,
    user: *mut c_void,
    message: *mut c_char,
    message_size: usize,
) -> c_int {
    let Some((of_cpu, of_gpu)) = os::with_signals_blocked(|| {
        let usable = cpu::COUNTERS.iter().filter(|counter| counter.source().is_ok());
        let of_cpu = usable
            .map(|counter| [counter.name, counter.unit, counter.description].map(String::from));
        (of_cpu.collect::<Vec<_>>(), gpu_metrics(device))
    }) else {
        return -1;
    };
    // SAFETY: the caller's promise, and the texts outlive each call.
    unsafe {
        for (each, texts) in
            each.into_iter().cycle().zip(of_cpu.iter().chain(of_gpu.iter().flatten()))
        {
            let [name, unit, text] =
                texts.each_ref().map(|text| CString::new(&**text).unwrap_or_default());
            each(name.as_ptr(), unit.as_ptr(), text.as_ptr(), user);
        }
        write_message(
            &of_gpu.as_ref().err().map(MetricsError::to_string).unwrap_or_default(),
            message,
            message_size,
        );
    }
    of_gpu.is_err().into()
}
