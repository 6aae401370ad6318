/* Running one callback. */

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Builds the frame of an ordinary Perl sub, as perlguts describes under "Dynamic Scope and the Context
 * Stack", and returns its first op. NULL leaves the call to Perl. So it is on a Perl newer than any that
 * this has been tested with. */
static ALWAYS_INLINE OP *push_plain_frame(pTHX_ CV *code)
{
#if PERL_VERSION <= 44 && !defined PERL_RC_STACK
    SV **stack = PL_stack_base;
    SSize_t count = PL_stack_sp - stack;
    bool is_prototype = (CvFLAGS(code) & (CVf_CLONE | CVf_CLONED)) == CVf_CLONE;
    if (UNLIKELY(CvISXSUB(code) || is_prototype || !CvROOT(code) || CvDEPTH(code)))
        return NULL;
    PAD *pad = PadlistARRAY(CvPADLIST(code))[1];
    AV *arguments = (AV *)PadARRAY(pad)[0];
    if (UNLIKELY(AvMAX(arguments) < count - 1 || AvREAL(arguments)))
        return NULL;

    (void)POPMARK;
    PERL_CONTEXT *frame = cx_pushblock(CXt_SUB, G_VOID, stack, PL_savestack_ix);
    cx_pushsub(frame, code, NULL, TRUE);
    CvDEPTH(code) = 1;
    PL_curpad = PadARRAY(pad);
    PL_comppad = pad;
    AV **underscore = &GvAV(PL_defgv);
    frame->blk_sub.savearray = *underscore;
    *underscore = (AV *)SvREFCNT_inc_simple_NN(arguments);
    AvFILLp(arguments) = count - 1;
    for (SV **slots = AvARRAY(arguments); count > 0; count--) {
        SV *argument = slots[count - 1] = stack[count];
        SvTEMP_off(argument);
    }
    return CvSTART(code);
#else
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(code);
    return NULL;
#endif
}

/* What call_sv does, less the set-up that a whole drive can share. */
static ALWAYS_INLINE void enter_sub(pTHX_ Dispatch *dispatch, SV *code)
{
    OP *driver = PL_op, *first;
    PL_op = (OP *)&dispatch->entersub;
    if (UNLIKELY(PL_perldb)) {
        /* This goes through DB::sub. */
        PL_op = driver;
        call_sv(code, G_VOID);
        return;
    }
    if (UNLIKELY(!(first = push_plain_frame(aTHX_ (CV *)code)))) {
        *++PL_stack_sp = code;
        first = PL_ppaddr[OP_ENTERSUB](aTHX);
    }
    if ((PL_op = first))
        CALLRUNOPS(aTHX);
    PL_op = driver;
}

/* Calls a sub whose arguments are on the stack, and returns its exception, if any, as a mortal. */
static SV *try_sub(pTHX_ SV *code)
{
    SV *exception = NULL;
    ENTER;
    save_scalar(PL_errgv);
    call_sv(code, G_VOID | G_EVAL);
    if (SvROK(ERRSV) || SvTRUE(ERRSV))
        exception = newSVsv(ERRSV);
    LEAVE;
    PL_stack_sp = PL_stack_base;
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

/* For a callback that is timed, or whose exception does not simply leave the driver. */
static LeOutcome __attribute__((noinline)) call_with_care(pTHX_ Dispatch *dispatch, Object *object, SV *code)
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
        enter_sub(aTHX_ dispatch, code);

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
