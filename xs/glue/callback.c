/* Running a callback that is timed, or whose exception is caught. */

/* Calls a sub whose arguments are on the stack, and returns its exception, if any, as a mortal. */
static SV *try_sub(pTHX_ SV *code)
{
    SV *exception = NULL;
    ENTER;
    save_scalar(PL_errgv);
    call_sv(code, G_VOID | G_EVAL | G_DISCARD);
    if (SvROK(ERRSV) || SvTRUE(ERRSV))
        exception = newSVsv(ERRSV);
    LEAVE;
    return exception ? sv_2mortal(exception) : NULL;
}

/* Returns the exception of the handler itself. */
static SV *handle_exception(pTHX_ SV *handler, SV *exception, SV *source)
{
    dSP;
    PUSHMARK(SP);
    XPUSHs(exception);
    XPUSHs(sv_mortalcopy_flags(source, SV_NOSTEAL));
    PUTBACK;
    return try_sub(aTHX_ handler);
}

static NV real_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void report_stall(pTHX_ Dispatch *dispatch, NV seconds, SV *source, SV *callbacks, SV *code)
{
    SV *name = sv_2mortal(newSVpv(le_callback_name(dispatch->step.callback), 0));
    call_perl(aTHX_ LIBRARY_SUB("_Loop::Stall::report"), 0, mortal_reference(aTHX_ dispatch->loop),
              sv_2mortal(newSVnv(seconds)), source, name, code, callbacks, NULL);
}

static LeOutcome __attribute__((noinline)) call_guarded(pTHX_ Dispatch *dispatch, Object *object, SV *code)
{
    Object *loop = dispatch->loop;
    bool is_guarded = dispatch->step.guarded || dispatch->exception, is_timed = loop && loop->stall_seconds;
    SV *source = mortal_reference(aTHX_ object), *exception = NULL;
    SV *callbacks = is_timed ? sv_2mortal(newRV_inc(*callbacks_of(object))) : NULL;
    SV *kept = is_timed ? sv_2mortal(newRV_inc(code)) : NULL;
    NV started = is_timed ? real_seconds() : 0;

    if (is_guarded || (loop && *callbacks_of(loop)))
        exception = try_sub(aTHX_ code);
    else
        enter_sub(code);

    NV seconds = is_timed ? real_seconds() - started : 0;
    LeOutcome outcome = exception ? LE_OUTCOME_HANDLED : LE_OUTCOME_RETURNED;
    if (exception && loop && *callbacks_of(loop))
        exception = handle_exception(aTHX_ *callbacks_of(loop), exception, source);
    if (exception && !is_guarded)
        croak_sv(exception);
    if (exception && !dispatch->exception)
        dispatch->exception = SvREFCNT_inc(exception);
    if (is_timed && loop->stall_seconds && seconds >= SvNV(loop->stall_seconds))
        report_stall(aTHX_ dispatch, seconds, source, callbacks, kept);
    return exception ? LE_OUTCOME_PENDING : outcome;
}
