MODULE = Linux::Event    PACKAGE = Linux::Event::Loop

void
run(...)
  ALIAS:
    run_until_idle = LE_RUN_MODE_RUN_UNTIL_IDLE
    run_for = LE_RUN_MODE_RUN_FOR
    run_once = LE_RUN_MODE_RUN_ONCE
    poll = LE_RUN_MODE_POLL
    turn = LE_RUN_MODE_TURN
  CODE:
    bool takes_time = ix == LE_RUN_MODE_RUN_FOR || ix == LE_RUN_MODE_RUN_ONCE || ix == LE_RUN_MODE_TURN;
    BEGIN_METHOD(1, takes_time ? 2 : 1);
    NV time = items > 1 && SvOK(ST(1)) ? number_of(aTHX_ ST(1)) : -1;
    size_t count = run(aTHX_ cv, object_of(aTHX_ cv, ST(0), TYPE_LOOP), ix, time);
    if (ix <= LE_RUN_MODE_RUN_FOR)
        XSRETURN_EMPTY;
    XSRETURN_UV(count);

void
defer(...)
  ALIAS:
    Linux::Event::_Core::Native::defer_between_turns = 1
  CODE:
    LeHandle handle = 0;
    BEGIN_HOT_METHOD(1, 2);
    Object *loop = object_of(aTHX_ cv, ST(0), TYPE_LOOP);
    Runtime *runtime = runtime_of(loop);
    if (items < 2 || !code_of(ST(1)))
        refuse(aTHX_ cv, "callback must be a coderef");
    Object *deferred = new_object(aTHX_ runtime, newSV_type(SVt_PVMG), TYPE_DEFERRED);
    ST(0) = sv_2mortal(newRV_noinc(referent_of(deferred)));
    *callbacks_of(deferred) = SvREFCNT_inc_simple_NN(SvRV(ST(1)));
    LeStatus status = le_defer(runtime->core, owner_of(deferred), handle_of(loop), ix, &handle);
    complete_new(aTHX_ cv, deferred, status, handle, library_class(aTHX_ runtime, CLASS_DEFERRED));
    XSRETURN(1);

void
after_fork(...)
  CODE:
    BEGIN_HOT_METHOD(1, 1);
    Object *loop = object_of(aTHX_ cv, ST(0), TYPE_LOOP);
    bool is_inherited = !le_loop_is_ours(runtime_of(loop)->core, handle_of(loop));
    if (is_inherited)
        CALL_CORE(cv, loop, "loop.after_fork");
    ST(0) = boolSV(is_inherited);
    XSRETURN(1);

MODULE = Linux::Event    PACKAGE = Linux::Event::_Loop::Stall

void
set_limit(SV *loop, SV *seconds)
  CODE:
    replace_value(aTHX_ &object_of(aTHX_ cv, loop, TYPE_LOOP)->stall_seconds, SvOK(seconds) ? newSVsv(seconds) : NULL);
