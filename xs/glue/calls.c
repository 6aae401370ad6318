/* Finishing a call on the core, and making one by name. */

static void __attribute__((noinline)) complete_slow_path(pTHX_ CV *cv, Runtime *runtime, Object *object, LeStatus status)
{
    SV *failure = status & LE_FAILED ? mortal_reply(aTHX_ runtime) : NULL;
    bool follows = object && status & LE_FOLLOW_UP;
    if (follows)
        mortal_reference(aTHX_ object);
    if (status & LE_CHANGED)
        apply_changes(aTHX_ runtime);
    if (follows)
        run(aTHX_ cv, object, LE_RUN_MODE_METHOD_CALLBACKS, 0);
    if (failure)
        throw_failure(aTHX_ cv, status, failure);
}

/* Does all that a status asks for. It may run any Perl code, and may free `object`. */
static inline void complete(pTHX_ CV *cv, Runtime *runtime, Object *object, LeStatus status)
{
    if (UNLIKELY(status & (LE_FAILED | LE_FOLLOW_UP)))
        complete_slow_path(aTHX_ cv, runtime, object, status);
    else if (status & LE_CHANGED)
        apply_changes(aTHX_ runtime);
}

/* The same, for a call that made `object`, which takes its handle and class unless the call failed. */
static inline void complete_new(pTHX_ CV *cv, Object *object, LeStatus status, LeHandle handle, HV *class)
{
    const LeOutput *output = runtime_of(object)->output;
    if (LIKELY(!(status & LE_FAILED)))
        bless_object(aTHX_ object, handle, class);
    /* Mostly the one change is that a Loop now holds it. */
    if (LIKELY(status == LE_CHANGED && output->change_count == 1 && output->changes->flags == LE_RETAIN))
        SvREFCNT_inc_simple_void_NN(referent_of(INT2PTR(Object *, output->changes->owner)));
    else
        complete(aTHX_ cv, runtime_of(object), object, status);
}

static LeStatus send_call(pTHX_ Runtime *runtime, LeCall call, Object *made, LeHandle *handle, SV **arguments, size_t count)
{
    Nodes nodes;
    make_nodes(aTHX_ &nodes, arguments, count, NO_PAIRS);
    return le_call(runtime->core, call, owner_of(made), handle, nodes.start, nodes.count);
}

static bool __attribute__((cold)) returns_outside_input(pTHX_ LeCall call)
{
    static const char *const calls[] = {
        "operation.take", "stream.read_now", "stream.take_input", "tls.peer_certificate", "tls.server_name",
    };
    for (size_t index = 0; index < C_ARRAY_LENGTH(calls); index++) {
        if (call_number(aTHX_ calls[index], strlen(calls[index])) == call)
            return true;
    }
    return false;
}

/* Calls the core on an object, or on the runtime if `object` is NULL. The result is mortal. */
static SV *call_core(pTHX_ CV *cv, Object *object, LeCall call, SV **arguments, size_t count)
{
    if (object && count > 0)
        mortal_reference(aTHX_ object); /* copying an argument may run Perl code */
    Runtime *runtime = object ? runtime_of(object) : current_runtime(aTHX);
    LeHandle handle = object ? handle_of(object) : 0;
    LeStatus status = send_call(aTHX_ runtime, call, NULL, &handle, arguments, count);
    SV *result = status & LE_FAILED ? NULL : mortal_reply(aTHX_ runtime);
    if (UNLIKELY(is_tainting(aTHX)) && result && returns_outside_input(aTHX_ call))
        taint_strings(aTHX_ result);
    complete(aTHX_ cv, runtime, object, status);
    return result;
}

#define CALL_CORE(cv, object, name) call_core(aTHX_ cv, object, CALL_NAME(name), NULL, 0)

/* As object_of, but a thread's copy of an Event will do. */
static Object *subject_of(pTHX_ CV *cv, SV *reference)
{
    Object *copy = find_object(reference, free_copy);
    return copy && handle_of(copy) ? copy : object_of(aTHX_ cv, reference, TYPE_ANY);
}

/* What a method that only forwards to the core returns. */
enum { RETURNS_RESULT, RETURNS_OBJECT, RETURNS_NOTHING };

/* Holds the number of the call that such a method makes. */
static const MGVTBL call_name_magic;

XS_INTERNAL(forward_method)
{
    dXSARGS;
    BEGIN_METHOD(1, 1);
    Object *object = subject_of(aTHX_ cv, ST(0));
    const MAGIC *forwarding = mg_findext((SV *)cv, PERL_MAGIC_ext, &call_name_magic);
    SV *self = forwarding->mg_private == RETURNS_OBJECT ? mortal_reference(aTHX_ object) : NULL;
    SV *result = call_core(aTHX_ cv, object, SvIVX(forwarding->mg_obj), NULL, 0);
    if (forwarding->mg_private == RETURNS_NOTHING)
        XSRETURN_EMPTY;
    ST(0) = self ? self : result;
    XSRETURN(1);
}
