MODULE = Linux::Event    PACKAGE = Linux::Event::Kernel::Timer

void
new(...)
  CODE:
    Runtime *runtime = current_runtime(aTHX);
    LeSchedule schedule = { 0 };
    SV *loop_option = NULL, *data = NULL, *on_timer = NULL, *reference, **class;
    Object *loop = NULL, *timer;
    AV *unknown = NULL;
    LeHandle handle = 0;

    BEGIN_HOT_METHOD(0, items);
    if (UNLIKELY(items < 1 || !SvPOK(ST(0))))
        refuse(aTHX_ cv, "must be called as a class method");
    check_pairs(aTHX_ cv, items - 1);
    for (SSize_t index = 1; index < items; index += 2) {
        SV *key = ST(index), *value = ST(index + 1);
        if (IS_KEY(key, "loop"))
            loop_option = value;
        else if (IS_KEY(key, "on_timer"))
            on_timer = value;
        else if (IS_KEY(key, "data"))
            data = value;
        else if (!read_schedule_key(aTHX_ &schedule, key, value))
            unknown = note_unknown(aTHX_ unknown, key);
    }
    if (UNLIKELY(unknown != NULL))
        refuse_unknown(aTHX_ cv, unknown);
    class = timer_class(aTHX_ runtime, ax, items, !on_timer);
    if (UNLIKELY(!code_of(on_timer ? on_timer : class[TIMER_METHOD])))
        refuse(aTHX_ cv, on_timer ? "on_timer must be a coderef" : "the class must define on_timer, or be given one");
    if (loop_option && SvOK(loop_option) && UNLIKELY(!(loop = object_if(loop_option, TYPE_LOOP))))
        refuse(aTHX_ cv, "loop must be an object of class Linux::Event::Loop");

    bool calls_add = loop && UNLIKELY(has_override(loop) || SvIVX(class[TIMER_OVERRIDES_ATTACH]));
    timer = new_object(aTHX_ runtime, new_timer_referent(aTHX), TYPE_TIMER);
    *callbacks_of(timer) = SvREFCNT_inc_simple_NN(SvRV(on_timer ? on_timer : class[TIMER_METHOD]));
    reference = sv_2mortal(newRV_noinc(referent_of(timer)));
    timer->data = data ? newSVsv_nomg(data) : NULL;
    LeStatus status = le_timer_new(runtime->core, owner_of(timer), &schedule, loop && !calls_add ? handle_of(loop) : 0, &handle);
    set_prefetch_hint(timer, handle);
    complete_new(aTHX_ cv, timer, status, handle, (HV *)SvRV(class[TIMER_CLASS]));
    if (calls_add)
        call_perl(aTHX_ METHOD("add"), mortal_reference(aTHX_ loop), mortal_reference(aTHX_ timer), NULL);
    if (UNLIKELY(!loop) && GIMME_V == G_VOID)
        call_perl(aTHX_ LIBRARY_SUB("_Core::Refusal::warn_of_discarded"), 0, reference, NULL);
    ST(0) = reference;
    XSRETURN(1);

void
reschedule(...)
  CODE:
    LeSchedule schedule = { 0 };
    AV *unknown = NULL;
    BEGIN_HOT_METHOD(1, items);
    check_pairs(aTHX_ cv, items - 1);
    for (SSize_t index = 1; index < items; index += 2) {
        if (!read_schedule_key(aTHX_ &schedule, ST(index), ST(index + 1)))
            unknown = note_unknown(aTHX_ unknown, ST(index));
    }
    if (UNLIKELY(unknown != NULL))
        refuse_unknown(aTHX_ cv, unknown);
    Object *timer = object_of(aTHX_ cv, ST(0), TYPE_TIMER);
    Runtime *runtime = runtime_of(timer);
    complete(aTHX_ cv, runtime, timer, le_timer_reschedule(runtime->core, handle_of(timer), &schedule));
    XSRETURN(1);

void
cancel(...)
  ALIAS:
    Linux::Event::Kernel::Timer::cancel = TYPE_TIMER
    Linux::Event::Kernel::Timer::abandon = ABANDONED_TIMER
    Linux::Event::_Loop::Deferred::cancel = TYPE_DEFERRED
    Linux::Event::_Loop::Io::cancel = TYPE_IO
    Linux::Event::_Loop::Watch::cancel = TYPE_WATCH
  CODE:
    BEGIN_HOT_METHOD(1, 1);
    Object *object = object_of(aTHX_ cv, ST(0), ix & TYPE_MASK);
    Runtime *runtime = runtime_of(object);
    /* A destructor that this sets off may free the caller's variable. */
    U8 context = GIMME_V;
    ST(0) = context == G_VOID || ix == TYPE_WATCH ? &PL_sv_undef : mortal_reference(aTHX_ object);
    LeStatus status = ix == ABANDONED_TIMER ? le_timer_abandon(runtime->core, handle_of(object))
                                            : le_cancel(runtime->core, handle_of(object));
    complete(aTHX_ cv, runtime, object, status);
    XSRETURN(ix == TYPE_WATCH && context == G_LIST ? 0 : 1);

NV
now(...)
  CODE:
    PERL_UNUSED_VAR(items);
    RETVAL = le_now(current_runtime(aTHX)->core);
  OUTPUT:
    RETVAL

MODULE = Linux::Event    PACKAGE = Linux::Event::_Backend::Shared

void
guarded_timer(...)
  PROTOTYPE: $$$
  CODE:
    BEGIN_METHOD(3, 3);
    Runtime *runtime = current_runtime(aTHX);
    Object *loop = object_if(runtime->shared_loop, TYPE_LOOP);
    NV after = SvOK(ST(0)) ? number_of(aTHX_ ST(0)) : 0, every = SvOK(ST(1)) ? number_of(aTHX_ ST(1)) : 0;
    LeHandle handle = 0;
    if (UNLIKELY(!loop || !le_loop_is_ours(runtime->core, handle_of(loop)) || isnan(after) || isnan(every) || !code_of(ST(2)))) {
        SV *guard = call_perl(aTHX_ LIBRARY_SUB("_Backend::Shared::_prepare_guarded_timer"), 0, ST(0), ST(1), ST(2), NULL);
        ST(0) = guard;
        XSRETURN(1);
    }
    Object *timer = new_object(aTHX_ runtime, new_timer_referent(aTHX), TYPE_TIMER);
    *callbacks_of(timer) = SvREFCNT_inc_simple_NN(SvRV(ST(2)));
    ST(0) = new_timer_guard(aTHX_ timer);
    LeStatus status = le_timer_new_clamped(runtime->core, owner_of(timer), after, every, handle_of(loop), &handle);
    complete_new(aTHX_ cv, timer, status, handle, library_class(aTHX_ runtime, CLASS_TIMER));
    XSRETURN(1);
