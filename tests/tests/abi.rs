//! Our ABI definitions equal NVIDIA's headers. The C compiler is the judge.

use nvtx_headers::*;
use nvtx_tests::{Run, Sandbox, cache};
use std::mem::offset_of;

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! layout {
    ($ours:ty, $theirs:literal, $($field:ident = $member:literal),*) => {
        [
            (format!("sizeof({})", $theirs), size_of::<$ours>()),
            (format!("_Alignof({})", $theirs), align_of::<$ours>()),
            $(
                (format!("offsetof({}, {})", $theirs, $member), offset_of!($ours, $field)),
                (format!("sizeof((({} *)0)->{})", $theirs, $member), size_of_field(|ours: &$ours| &ours.$field)),
            )*
        ]
        .map(|(expression, value)| (expression, value as i64))
    };
}

fn constants<T: Copy + TryInto<i64>>(names: &[(&str, T)]) -> Vec<(String, i64)> {
    names
        .iter()
        .map(|(name, value)| (name.to_string(), (*value).try_into().ok().unwrap()))
        .collect()
}

/// What both the v2 and the v3 headers define.
fn public_facts() -> Vec<(String, i64)> {
    [
        &layout!(
            EventAttributes,
            "nvtxEventAttributes_t",
            version = "version",
            size = "size",
            category = "category",
            color_type = "colorType",
            color = "color",
            payload_type = "payloadType",
            reserved0 = "reserved0",
            payload = "payload",
            message_type = "messageType",
            message = "message"
        )[..],
        &layout!(
            ResourceAttributes,
            "nvtxResourceAttributes_t",
            version = "version",
            size = "size",
            identifier_type = "identifierType",
            identifier = "identifier",
            message_type = "messageType",
            message = "message"
        ),
        &constants(&[
            ("sizeof(wchar_t)", size_of::<WideChar>()),
            ("sizeof(nvtxRangeId_t)", size_of::<RangeId>()),
            ("sizeof(nvtxDomainHandle_t)", size_of::<DomainHandle>()),
            ("sizeof(nvtxStringHandle_t)", size_of::<StringHandle>()),
            ("sizeof(nvtxResourceHandle_t)", size_of::<ResourceHandle>()),
        ]),
        &constants(color_type::C_NAMES),
        &constants(message_type::C_NAMES),
        &constants(payload_type::C_NAMES),
        &constants(resource_type::C_NAMES),
    ]
    .concat()
}

fn tool_facts() -> Vec<(String, i64)> {
    [
        &layout!(
            CallbacksTable,
            "NvtxExportTableCallbacks",
            struct_size = "struct_size",
            get_module_function_table = "GetModuleFunctionTable"
        )[..],
        &constants(export_table::C_NAMES),
        &constants(module::C_NAMES),
        &constants(core_slot::C_NAMES),
        &constants(core2_slot::C_NAMES),
        // We know every slot that there is.
        &constants(&[
            ("NVTX_CBID_CORE_SIZE", core_slot::C_NAMES.len() + 1),
            ("NVTX_CBID_CORE2_SIZE", core2_slot::C_NAMES.len() + 1),
        ]),
        &constants(&[("NVTX_NO_PUSH_POP_TRACKING", NO_PUSH_POP_TRACKING)]),
    ]
    .concat()
}

fn compare(version: u32, header: &str, ours: &[(String, i64)]) {
    let sandbox = Sandbox::default();
    let prints: String = ours
        .iter()
        .map(|(fact, _)| format!("printf(\"%lld\\n\", (long long)({fact}));\n"))
        .collect();
    let source = format!(
        "#include <{header}>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    );
    std::fs::write(sandbox.path("probe.c"), source).unwrap();
    sandbox
        .untraced("cc")
        .arg("-I")
        .arg(cache(&format!("nvtx/{version}/include")))
        .args(["probe.c", "-ldl"])
        .ok();
    let printed = sandbox.untraced(sandbox.path("a.out")).ok().stdout;
    let theirs: Vec<_> = ours
        .iter()
        .zip(printed.lines())
        .map(|((fact, _), line)| (fact.clone(), line.parse().unwrap()))
        .collect();
    assert_eq!(ours, theirs, "{header} of CUDA {version}");
}

#[test]
fn every_size_offset_and_slot_matches_each_version() {
    for version in [11, 12, 13] {
        compare(version, "nvtx3/nvToolsExt.h", &[public_facts(), tool_facts()].concat());
    }
    compare(11, "nvToolsExt.h", &public_facts());
}

#[test]
fn the_library_exports_only_its_entry_points_and_links_only_the_c_runtime() {
    let (sandbox, library) = (Sandbox::default(), nvtx_tests::library());
    let symbols =
        sandbox.untraced("nm").args(["-D", "--defined-only", "-j"]).arg(&library).ok().stdout;
    let expected = "InitializeInjection InitializeInjectionNvtx2 nvtx_metrics_list nvtx_metrics_start nvtx_metrics_stop";
    assert_eq!(symbols.lines().collect::<Vec<_>>().join(" "), expected);
    let dynamic = sandbox.untraced("readelf").arg("-d").arg(&library).ok().stdout;
    let is_runtime = |line: &str| {
        ["libc.so", "libgcc_s.so", "ld-linux", "libpthread", "libdl"]
            .iter()
            .any(|name| line.contains(name))
    };
    assert!(dynamic.lines().filter(|line| line.contains("NEEDED")).all(is_runtime), "{dynamic}");
    assert!(!dynamic.contains("STATIC_TLS"), "it could fail to load");
}
