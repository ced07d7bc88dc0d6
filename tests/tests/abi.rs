//! Our ABI definitions equal NVIDIA's headers. The C compiler is the judge.

use nvtx_headers::*;
use nvtx_tests::{Run, Sandbox, cache};
use std::mem::offset_of;

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// For structs of which we declare only the front.
macro_rules! fields {
    ($ours:ty, $theirs:literal, $($field:ident = $member:literal),*) => {
        Vec::from([$(
            (format!("offsetof({}, {})", $theirs, $member), offset_of!($ours, $field) as i64),
            (format!("sizeof((({} *)0)->{})", $theirs, $member), size_of_field(|ours: &$ours| &ours.$field) as i64),
        )*])
    };
}

macro_rules! layout {
    ($ours:ty, $theirs:literal, $($members:tt)*) => {
        [
            vec![
                (format!("sizeof({})", $theirs), size_of::<$ours>() as i64),
                (format!("_Alignof({})", $theirs), align_of::<$ours>() as i64),
            ],
            fields!($ours, $theirs, $($members)*),
        ]
        .concat()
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

fn extension_facts() -> Vec<(String, i64)> {
    [
        &layout!(
            PayloadData,
            "nvtxPayloadData_t",
            schema = "schemaId",
            size = "size",
            payload = "payload"
        )[..],
        &fields!(
            SchemaAttributes,
            "nvtxPayloadSchemaAttr_t",
            mask = "fieldMask",
            name = "name",
            kind = "type",
            flags = "flags",
            entries = "entries",
            count = "numEntries",
            size = "payloadStaticSize",
            pack = "packAlign",
            id = "schemaId"
        ),
        &layout!(
            SchemaEntry,
            "nvtxPayloadSchemaEntry_t",
            flags = "flags",
            kind = "type",
            name = "name",
            description = "description",
            detail = "arrayOrUnionDetail",
            offset = "offset",
            semantics = "semantics",
            reserved = "reserved"
        ),
        &fields!(
            EnumAttributes,
            "nvtxPayloadEnumAttr_t",
            mask = "fieldMask",
            name = "name",
            entries = "entries",
            count = "numEntries",
            size = "sizeOfEnum",
            id = "schemaId"
        ),
        &layout!(
            EnumEntry,
            "nvtxPayloadEnum_t",
            name = "name",
            value = "value",
            is_flag = "isFlag"
        ),
        &layout!(
            ScopeAttributes,
            "nvtxScopeAttr_t",
            struct_size = "structSize",
            path = "path",
            parent = "parentScope",
            id = "scopeId"
        ),
        &layout!(
            TimeDomainAttributes,
            "nvtxTimeDomainAttr_t",
            scope = "scopeId",
            clock = "timestampTypeId",
            id = "timeDomainId",
            flags = "timerFlags",
            resolution = "timerResolution",
            start = "timerStart"
        ),
        &layout!(SyncPoint, "nvtxSyncPoint_t", from = "src", to = "dst"),
        &layout!(
            EventBatch,
            "nvtxEventBatch_t",
            schema = "eventSchemaId",
            size = "size",
            events = "events",
            scope = "scope",
            flags = "flags",
            flex = "flexData",
            flex_size = "flexDataSize",
            flex_offset = "flexDataOffset"
        ),
        &layout!(
            SemanticsHeader,
            "nvtxSemanticsHeader_t",
            struct_size = "structSize",
            id = "semanticId",
            version = "version",
            next = "next"
        ),
        &layout!(ScopeSemantics, "nvtxSemanticsScope_t", header = "header", scope = "scopeId"),
        &layout!(TimeSemantics, "nvtxSemanticsTime_t", header = "header", clock = "timeDomainId"),
        &layout!(
            CounterAttributes,
            "nvtxCounterAttr_t",
            struct_size = "structSize",
            schema = "schemaId",
            name = "name",
            description = "description",
            scope = "scopeId",
            semantics = "semantics",
            id = "counterId"
        ),
        &layout!(
            CounterBatch,
            "nvtxCounterBatch_t",
            counter = "counterId",
            samples = "counters",
            size = "countersSize",
            flags = "flags",
            stamps = "timestamps",
            stamps_size = "timestampsSize"
        ),
        &layout!(
            CounterSemantics,
            "nvtxSemanticsCounter_t",
            header = "header",
            flags = "flags",
            unit = "unit",
            numerator = "unitScaleNumerator",
            denominator = "unitScaleDenominator",
            limit_type = "limitType",
            min = "min",
            max = "max"
        ),
        &layout!(
            HeapDescription,
            "nvtxMemHeapDesc_t",
            compat = "extCompatID",
            size = "structSize",
            reserved = "reserved0",
            usage = "usage",
            kind = "type",
            extent_size = "typeSpecificDescSize",
            extent = "typeSpecificDesc",
            category = "category",
            message_type = "messageType",
            message = "message"
        ),
        &layout!(VirtualRange, "nvtxMemVirtualRangeDesc_t", size = "size", address = "ptr"),
        &layout!(
            RegionsToRegister,
            "nvtxMemRegionsRegisterBatch_t",
            compat = "extCompatID",
            size = "structSize",
            kind = "regionType",
            heap = "heap",
            count = "regionCount",
            stride = "regionDescElementSize",
            elements = "regionDescElements",
            handles_out = "regionHandleElementsOut"
        ),
        &layout!(
            Regions,
            "nvtxMemRegionsResizeBatch_t",
            compat = "extCompatID",
            size = "structSize",
            kind = "regionType",
            count = "regionDescCount",
            stride = "regionDescElementSize",
            elements = "regionDescElements"
        ),
        &fields!(
            RegionName,
            "nvtxMemRegionNameDesc_t",
            reference_type = "regionRefType",
            name_type = "nameType",
            region = "region",
            name = "name"
        ),
        &fields!(
            ExtensionInfo,
            "nvtxExtModuleInfo_t",
            version = "nvtxVer",
            size = "structSize",
            module = "moduleId",
            compat = "compatId",
            segment_count = "segmentsCount",
            segments = "segments"
        ),
        &layout!(
            ExtensionSegment,
            "nvtxExtModuleSegment_t",
            id = "segmentId",
            slot_count = "slotCount",
            slots = "functionSlots"
        ),
        &layout!(
            SyncAttributes,
            "nvtxSyncUserAttributes_t",
            version = "version",
            size = "size",
            message_type = "messageType",
            message = "message"
        ),
        &fields!(
            Regions,
            "nvtxMemRegionsUnregisterBatch_t",
            kind = "refType",
            count = "refCount",
            stride = "refElementSize",
            elements = "refElements"
        ),
        &fields!(
            Regions,
            "nvtxMemRegionsNameBatch_t",
            count = "regionCount",
            stride = "regionElementSize",
            elements = "regionElements"
        ),
        &constants(payload_slot::C_NAMES),
        &constants(schema_field::C_NAMES),
        &constants(enum_field::C_NAMES),
        &constants(semantic::C_NAMES),
        &constants(schema_type::C_NAMES),
        &constants(schema_role::C_NAMES),
        &constants(entry_flag::C_NAMES),
        &constants(entry_type::C_NAMES),
        &constants(blob_type::C_NAMES),
        &constants(scope::C_NAMES),
        &constants(clock::C_NAMES),
        &constants(timer_start::C_NAMES),
        &constants(counter_slot::C_NAMES),
        &constants(counter_flag::C_NAMES),
        &constants(limit_type::C_NAMES),
        &constants(no_value::C_NAMES),
        &constants(memory_slot::C_NAMES),
        &constants(memory::C_NAMES),
        &constants(cuda_slot::C_NAMES),
        &constants(cudart_slot::C_NAMES),
        &constants(opencl_slot::C_NAMES),
        &constants(sync_slot::C_NAMES),
        &constants(extension::C_NAMES),
        &constants(object_type::C_NAMES),
        &constants(&[("NVTX_PAYLOAD_TYPE_EXT", EXTENDED_PAYLOAD)]),
        &constants(&[
            ("NVTX_SCOPE_ID_STATIC_START", FIRST_CHOSEN_ID),
            ("NVTX_SCOPE_ID_DYNAMIC_START", FIRST_ISSUED_ID),
        ]),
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
        .args(nvtx_tests::cuda_includes("12.9"))
        .arg("-I")
        .arg(nvtx_tests::root().join("tests/programs"))
        .args(["-D_GNU_SOURCE", "probe.c", "-ldl"])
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
    compare(13, "all_of_nvtx.h", &extension_facts());
}

#[test]
fn the_library_exports_only_its_entry_points_and_links_only_the_c_runtime() {
    let (sandbox, library) = (Sandbox::default(), nvtx_tests::library());
    let symbols =
        sandbox.untraced("nm").args(["-D", "--defined-only", "-j"]).arg(&library).ok().stdout;
    let expected = "InitializeInjection InitializeInjectionNvtx2 InitializeInjectionNvtxExtension \
        NvtxTraceWindow nvtx_metrics_list nvtx_metrics_start nvtx_metrics_stop \
        nvtx_python_start";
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
