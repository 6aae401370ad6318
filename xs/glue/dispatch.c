/* Running a Loop: asking the core for each step, and taking it after the core has returned. */


/* NULL if the object has no such callback. */
static inline SV *find_callback(pTHX_ Object *object, uint32_t callback)
{
    SSize_t slot = FIRST_CALLBACK_SLOT + callback;
    SV *callbacks = *callbacks_of(object);
    if (!callbacks || SvTYPE(callbacks) == SVt_PVCV)
        return callbacks;
    SV *entry = slot <= av_top_index((AV *)callbacks) ? AvARRAY((AV *)callbacks)[slot] : NULL;
    return entry && SvROK(entry) ? SvRV(entry) : NULL;
}

/* The previous error is freed after the callback, since freeing it may run Perl code. */
static void note_last_error(pTHX_ Object *object, SV *error)
{
    SV **slot = &extras_of(object)->last_error;
    sv_2mortal(*slot);
    *slot = newSVsv(error);
}

/* Tells the core whether the program can still write to the stream. The Loop holds one count. */
static void note_unhandled_eof(pTHX_ Object *stream)
{
    SV *referent = referent_of(stream), *weak = sv_get_backrefs(referent);
    bool is_referenced = SvREFCNT(referent) > 1 || (weak && (SvTYPE(weak) != SVt_PVAV || av_count((AV *)weak) > 0));
    SV *answer = boolSV(is_referenced);

    call_core(aTHX_ NULL, stream, CALL_NAME("stream.note_unhandled_eof"), &answer, 1);
    FREETMPS;
}

/* An async sub is about to resume, and will ask for it. The arguments are the read, an Error or undef, and
 * after undef the result. */
static void keep_outcome(pTHX_ Object *read)
{
    flags_of(read) |= SvOK(PL_stack_base[2]) ? IS_FAILED : IS_DONE;
    read->data = SvREFCNT_inc_simple_NN(*PL_stack_sp);
}

static inline LeOutcome call_back(pTHX_ Dispatch *dispatch)
{
    const LeStep *step = &dispatch->step;
    Object *object = INT2PTR(Object *, step->owner), *loop = dispatch->loop;
    SV *code = find_callback(aTHX_ object, step->callback);
    LeOutcome outcome = LE_OUTCOME_RETURNED;
    bool is_error = step->callback == LE_CALLBACK_ON_ERROR;

    if (UNLIKELY(!code) && !is_error) {
        if (step->callback == LE_CALLBACK_ON_EOF || step->callback == LE_CALLBACK_CHECK_REFERENCES)
            note_unhandled_eof(aTHX_ object);
        return outcome;
    }
    if (UNLIKELY(step->callback == LE_CALLBACK_ACCEPT) && SvTYPE(code) != SVt_PVCV) {
        SV *recipe = AvARRAY((AV *)*callbacks_of(object))[FIRST_CALLBACK_SLOT + LE_CALLBACK_ACCEPT];
        accept_directly(aTHX_ object, object_of(aTHX_ NULL, recipe, TYPE_OTHER));
        return outcome;
    }
    dispatch->calls++;
    push_arguments(aTHX_ dispatch, object);
    if (UNLIKELY(is_error))
        note_last_error(aTHX_ object, *PL_stack_sp);
    else if (UNLIKELY(type_of(object) == TYPE_READ))
        keep_outcome(aTHX_ object);
    if (UNLIKELY(!code))
        PL_stack_sp = PL_stack_base + POPMARK;
    else if (UNLIKELY(step->guarded || dispatch->exception || (loop && (*callbacks_of(loop) || loop->stall_seconds))))
        outcome = call_guarded(aTHX_ dispatch, object, code);
    else
        enter_sub(code);
    release_arguments(aTHX_ dispatch);
    return outcome;
}

static inline void run_steps(pTHX_ CV *cv, Dispatch *dispatch)
{
    Runtime *runtime = dispatch->runtime;
    LeOutcome outcome = LE_OUTCOME_RETURNED;
    for (;;) {
        LeStatus status = le_run_next(runtime->core, &dispatch->run, outcome, pending_signals(), runtime->read_buffer, &dispatch->step);
        outcome = LE_OUTCOME_RETURNED;
        if (status) {
            complete(aTHX_ cv, runtime, NULL, status);
            FREETMPS;
        }
        if (dispatch->step.action < LE_ACTION_CONTINUE)
            outcome = call_back(aTHX_ dispatch);
        else if (dispatch->step.action == LE_ACTION_DONE)
            return;
        else if (dispatch->step.action == LE_ACTION_SIGNALS)
            PERL_ASYNC_CHECK();
    }
}

/* Runs from the save stack, so also for `die` and `exit`, which unwind it before they jump. */
static void end_dispatch(pTHX_ void *pointer)
{
    Dispatch *dispatch = pointer;
    dispatch->runtime->run_depth--;
    if (le_run_end(dispatch->runtime->core, &dispatch->run) & LE_CHANGED)
        apply_changes(aTHX_ dispatch->runtime);
    SvREFCNT_dec(dispatch->self);
    SvREFCNT_dec(dispatch->string);
    SvREFCNT_dec(dispatch->address);
    SvREFCNT_dec(dispatch->exception);
}

/* Each run takes C stack. Past this depth a Loop refuses to run, and a method leaves its callbacks to the
 * next turn. Methods get a little more, so that they work as usual in the deepest turn. */
#define MAX_RUN_DEPTH 1000
#define MAX_METHOD_DEPTH (MAX_RUN_DEPTH + 100)

/* Runs a Loop, or the callbacks that a method has left. Returns the result of the Loop's method. */
static size_t run(pTHX_ CV *cv, Object *subject, LeRunMode mode, NV time)
{
    Dispatch dispatch = { .runtime = runtime_of(subject), .loop = mode == LE_RUN_MODE_METHOD_CALLBACKS ? NULL : subject };
    if (UNLIKELY(dispatch.runtime->run_depth >= MAX_RUN_DEPTH) && dispatch.loop)
        refuse(aTHX_ cv, "callbacks are nested too deeply; the most is " STRINGIFY(MAX_RUN_DEPTH) " levels");
    LeStatus status = le_run_begin(dispatch.runtime->core, &dispatch.run, handle_of(subject), mode, time);
    SV *exception;
    complete(aTHX_ cv, dispatch.runtime, NULL, status);

    ENTER;
    SAVEFREESV(SvREFCNT_inc_simple_NN(referent_of(subject)));
    SAVEDESTRUCTOR_X(end_dispatch, &dispatch);
    SAVETMPS;
    bool was_catching = enter_own_stack(aTHX);
    if (LIKELY(++dispatch.runtime->run_depth <= MAX_METHOD_DEPTH))
        run_steps(aTHX_ cv, &dispatch);
    leave_own_stack(aTHX_ was_catching);
    exception = SvREFCNT_inc(dispatch.exception);
    LEAVE;

    if (exception)
        croak_sv(sv_2mortal(exception));
    return mode == LE_RUN_MODE_TURN ? dispatch.calls : dispatch.step.length;
}
