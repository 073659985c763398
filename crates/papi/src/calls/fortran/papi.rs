//! The `PAPIF_` subroutines. Most are a C call whose result goes into a last argument, `check`.

use std::ffi::{c_int, c_longlong, c_ulong};
use std::mem::MaybeUninit;

use super::{Characters, Integer, Length, Scalar};
use crate::abi::*;
use crate::boundary::call;
use crate::calls::{
    component::*, counting::*, errors::*, events::*, init::*, options::*, process::*, rates::*,
    regions::*, sets::*, threads::*, timers::*, unsupported::refuse,
};
use crate::failure::Failure;
use crate::pointers::{CountOut, FloatOut, Numbers, Values, copy_text};
use crate::{hardware, library, process};

type Long = Scalar<c_longlong>;

/// An option of a set, or its default.
fn option_or_default(set: Integer, value: Integer, mode: Integer, modes: [c_int; 2]) -> c_int {
    let ([option, default], mode) = (modes, mode.get());
    call(|_| {
        let (domain, granularity) = if mode == option {
            config(set.get()).map(|config| (config.options.domain, config.options.granularity))?
        } else if mode == default {
            let mut library = library::lock();
            let defaults = &library.session()?.defaults;
            (defaults.domain, defaults.granularity)
        } else {
            return Err(Failure::because(PAPI_EINVAL, "the mode is not one of this call's"));
        };
        value.set(if option == PAPI_DOMAIN { domain } else { granularity });
        Ok(())
    })
}

subroutines! { "papif_":
    fn library_init(version: Integer) { version.set(PAPI_library_init(version.get())) }
    fn is_initialized(level: Integer) { level.set(PAPI_is_initialized()) }
    fn shutdown() { PAPI_shutdown() }
    fn perror(prefix: Characters, length: Length) { prefix.lend(length, |text| PAPI_perror(text)) }
    fn thread_id(id: Scalar<c_ulong>) { id.set(PAPI_thread_id()) }
    fn num_hwctrs(number: Integer) { number.set(PAPI_num_hwctrs()) }
    fn num_cmp_hwctrs(index: Integer, number: Integer) { number.set(PAPI_num_cmp_hwctrs(index.get())) }
    fn num_events(set: Integer, number: Integer) { number.set(PAPI_num_events(set.get())) }
    fn get_clockrate(megahertz: Integer) { megahertz.set(PAPI_get_opt(PAPI_CLOCKRATE, None)) }
    // PAPI has this misspelling too.
    fn unregster_thread(check: Integer) { check.set(PAPI_unregister_thread()) }
    fn multiplex_init(check: Integer) { check.set(PAPI_multiplex_init()) }
    fn register_thread(check: Integer) { check.set(PAPI_register_thread()) }
    fn unregister_thread(check: Integer) { check.set(PAPI_unregister_thread()) }
    fn rate_stop(check: Integer) { check.set(PAPI_rate_stop()) }
    fn hl_stop(check: Integer) { check.set(PAPI_hl_stop()) }
    fn cleanup_eventset(set: Integer, check: Integer) {
        check.set(PAPI_cleanup_eventset(set.get()))
    }
    fn get_multiplex(set: Integer, check: Integer) { check.set(PAPI_get_multiplex(set.get())) }
    fn set_multiplex(set: Integer, check: Integer) { check.set(PAPI_set_multiplex(set.get())) }
    fn reset(set: Integer, check: Integer) { check.set(PAPI_reset(set.get())) }
    fn start(set: Integer, check: Integer) { check.set(PAPI_start(set.get())) }
    fn accum(set: Integer, values: Values, check: Integer) {
        check.set(PAPI_accum(set.get(), values))
    }
    fn read(set: Integer, values: Values, check: Integer) {
        check.set(PAPI_read(set.get(), values))
    }
    fn stop(set: Integer, values: Values, check: Integer) {
        check.set(PAPI_stop(set.get(), values))
    }
    fn write(set: Integer, values: Values, check: Integer) {
        check.set(PAPI_write(set.get(), values))
    }
    fn read_ts(set: Integer, values: Values, timestamp: CountOut, check: Integer) {
        check.set(PAPI_read_ts(set.get(), values, timestamp))
    }
    fn add_event(set: Integer, event: Integer, check: Integer) {
        check.set(PAPI_add_event(set.get(), event.get()))
    }
    fn remove_event(set: Integer, event: Integer, check: Integer) {
        check.set(PAPI_remove_event(set.get(), event.get()))
    }
    fn add_events(set: Integer, events: Numbers, number: Integer, check: Integer) {
        check.set(PAPI_add_events(set.get(), events, number.get()))
    }
    fn remove_events(set: Integer, events: Numbers, number: Integer, check: Integer) {
        check.set(PAPI_remove_events(set.get(), events, number.get()))
    }
    fn list_events(set: Integer, events: Numbers, number: Option<&mut c_int>, check: Integer) {
        check.set(PAPI_list_events(set.get(), events, number))
    }
    fn assign_eventset_component(set: Integer, component: Integer, check: Integer) {
        check.set(PAPI_assign_eventset_component(set.get(), component.get()))
    }
    fn state(set: Integer, state: Option<&mut MaybeUninit<c_int>>, check: Integer) {
        check.set(PAPI_state(set.get(), state))
    }
    fn query_event(event: Integer, check: Integer) { check.set(PAPI_query_event(event.get())) }
    fn set_debug(level: Integer, check: Integer) { check.set(PAPI_set_debug(level.get())) }
    fn set_domain(domain: Integer, check: Integer) { check.set(PAPI_set_domain(domain.get())) }
    fn set_cmp_domain(domain: Integer, component: Integer, check: Integer) {
        check.set(PAPI_set_cmp_domain(domain.get(), component.get()))
    }
    fn set_granularity(granularity: Integer, check: Integer) {
        check.set(PAPI_set_granularity(granularity.get()))
    }
    fn set_cmp_granularity(granularity: Integer, component: Integer, check: Integer) {
        check.set(PAPI_set_cmp_granularity(granularity.get(), component.get()))
    }
    fn lock(lock: Integer, check: Integer) { check.set(PAPI_lock(lock.get())) }
    fn unlock(lock: Integer, check: Integer) { check.set(PAPI_unlock(lock.get())) }
    fn thread_init(identify: Option<extern "C" fn() -> c_ulong>, check: Integer) {
        check.set(PAPI_thread_init(identify))
    }
    fn get_dmem_info(info: Option<&mut MaybeUninit<PAPI_dmem_info_t>>, check: Integer) {
        check.set(PAPI_get_dmem_info(info))
    }
    fn ipc(real: FloatOut, cpu: FloatOut, count: CountOut, rate: FloatOut, check: Integer) {
        check.set(PAPI_ipc(real, cpu, count, rate))
    }
    fn flips_rate(
        event: Integer, real: FloatOut, cpu: FloatOut, count: CountOut, rate: FloatOut,
        check: Integer,
    ) {
        check.set(PAPI_flips_rate(event.get(), real, cpu, count, rate))
    }
    fn flops_rate(
        event: Integer, real: FloatOut, cpu: FloatOut, count: CountOut, rate: FloatOut,
        check: Integer,
    ) {
        check.set(PAPI_flops_rate(event.get(), real, cpu, count, rate))
    }
    fn epc(
        event: Integer, real: FloatOut, cpu: FloatOut, reference: CountOut, cycles: CountOut,
        count: CountOut, rate: FloatOut, check: Integer,
    ) {
        check.set(PAPI_epc(event.get(), real, cpu, reference, cycles, count, rate))
    }
    fn create_eventset(set: Integer, check: Integer) {
        check.set(set.update(|set| PAPI_create_eventset(set)))
    }
    fn destroy_eventset(set: Integer, check: Integer) {
        check.set(set.update(|set| PAPI_destroy_eventset(set)))
    }
    fn get_real_cyc(time: Long) { time.set(PAPI_get_real_cyc()) }
    fn get_real_usec(time: Long) { time.set(PAPI_get_real_usec()) }
    fn get_real_nsec(time: Long) { time.set(PAPI_get_real_nsec()) }
    fn get_virt_cyc(time: Long) { time.set(PAPI_get_virt_cyc()) }
    fn get_virt_usec(time: Long) { time.set(PAPI_get_virt_usec()) }
    fn query_named_event(name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_query_named_event(name)))
    }
    fn hl_region_begin(name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_hl_region_begin(name)))
    }
    fn hl_read(name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_hl_read(name)))
    }
    fn hl_region_end(name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_hl_region_end(name)))
    }
    fn add_named_event(set: Integer, name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_add_named_event(set.get(), name)))
    }
    fn remove_named_event(set: Integer, name: Characters, check: Integer, length: Length) {
        check.set(name.lend(length, |name| PAPI_remove_named_event(set.get(), name)))
    }
    fn enum_event(event: Integer, way: Integer, check: Integer) {
        check.set(event.update(|event| PAPI_enum_event(event, way.get())))
    }
    fn event_name_to_code(
        name: Characters, code: Option<&mut MaybeUninit<c_int>>, check: Integer, length: Length,
    ) {
        check.set(name.lend(length, |name| PAPI_event_name_to_code(name, code)))
    }
    fn event_code_to_name(event: Integer, name: Characters, check: Integer, length: Length) {
        let mut text = [0; PAPI_HUGE_STR_LEN];
        check.set(call(|_| {
            library::lock().events()?.name(event.get()).map(|name| copy_text(&mut text, name))
        }));
        name.set(length, &text)
    }
    fn get_event_info(
        event: Integer, symbol: Characters, long: Characters, short: Characters, count: Integer,
        note: Characters, _flags: Integer, check: Integer, symbol_length: Length,
        long_length: Length, short_length: Length, note_length: Length,
    ) {
        check.set(call(|_| {
            let info = describe(library::lock().events()?, event.get())?;
            symbol.set(symbol_length, &info.symbol);
            long.set(long_length, &info.long_descr);
            short.set(short_length, &info.short_descr);
            note.set(note_length, &info.note);
            count.set(info.count.cast_signed());
            Ok(())
        }))
    }
    fn get_exe_info(
        path: Characters, name: Characters, text_start: Long, text_end: Long, data_start: Long,
        data_end: Long, bss_start: Long, bss_end: Long, check: Integer, path_length: Length,
        name_length: Length,
    ) {
        // SAFETY: it is never freed or changed.
        let PAPI_exe_info_t { fullname, address_info: map } = unsafe { &*process::executable() };
        path.set(path_length, fullname);
        name.set(name_length, &map.name);
        let places = [text_start, text_end, data_start, data_end, bss_start, bss_end];
        let addresses =
            [map.text_start, map.text_end, map.data_start, map.data_end, map.bss_start, map.bss_end];
        places.into_iter().zip(addresses).for_each(|(place, at)| place.set(at.addr() as c_longlong));
        check.set(PAPI_OK)
    }
    fn get_hardware_info(
        cpus: Integer, nodes: Integer, total_cpus: Integer, vendor: Integer, vendor_name: Characters,
        model: Integer, model_name: Characters, revision: Scalar<f32>, megahertz: Scalar<f32>,
        vendor_length: Length, model_length: Length,
    ) {
        let info = hardware::info();
        cpus.set(info.ncpu);
        nodes.set(info.nnodes);
        total_cpus.set(info.totalcpus);
        vendor.set(info.vendor);
        vendor_name.set(vendor_length, &info.vendor_string);
        model.set(info.model);
        model_name.set(model_length, &info.model_string);
        revision.set(info.revision);
        megahertz.set(info.cpu_max_mhz as f32)
    }
    fn get_preload(name: Characters, check: Integer, length: Length) {
        name.set(length, &b"LD_PRELOAD".map(|byte| byte as _));
        check.set(PAPI_OK)
    }
    fn get_domain(set: Integer, domain: Integer, mode: Integer, check: Integer) {
        check.set(option_or_default(set, domain, mode, [PAPI_DOMAIN, PAPI_DEFDOM]))
    }
    fn get_granularity(set: Integer, granularity: Integer, mode: Integer, check: Integer) {
        check.set(option_or_default(set, granularity, mode, [PAPI_GRANUL, PAPI_DEFGRN]))
    }
    fn set_event_domain(set: Integer, domain: Integer, check: Integer) {
        let domain = PAPI_domain_option_t { def_cidx: 0, eventset: set.get(), domain: domain.get() };
        check.set(PAPI_set_opt(PAPI_DOMAIN, Some(&mut PAPI_option_t { domain })))
    }
    // It names no set, and PAPI's takes whichever handle lies on the stack.
    fn set_inherit(_inherit: Integer, check: Integer) { check.set(refuse("PAPIF_set_inherit")) }
    fn enum_dev_type(_way: Integer, _handle: Integer, check: Integer) {
        check.set(refuse("PAPIF_enum_dev_type"))
    }
    fn get_dev_type_attr(
        _handle: Integer, _attribute: Integer, _value: Integer, _text: Characters, check: Integer,
    ) {
        check.set(refuse("PAPIF_get_dev_type_attr"))
    }
    fn get_dev_attr(
        _handle: Integer, _id: Integer, _attribute: Integer, _value: Integer, _text: Characters,
        check: Integer,
    ) {
        check.set(refuse("PAPIF_get_dev_attr"))
    }
}
