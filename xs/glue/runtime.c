/* The runtime of each interpreter. */

#define MY_CXT_KEY "Linux::Event::_guts" XS_VERSION

typedef struct {
    Runtime *runtime;
    void *interpreter;
} my_cxt_t;

START_MY_CXT

#ifdef MULTIPLICITY
#define THIS_INTERPRETER ((void *)aTHX)
#else
#define THIS_INTERPRETER NULL
#endif

static Runtime *new_runtime(void)
{
    Runtime *runtime;
    Newxz(runtime, 1, Runtime);
    runtime->magic = (MGVTBL){ .svt_free = free_object, .svt_dup = copy_for_thread, .svt_local = skip_when_localized };
    runtime->core = le_runtime_new();
    runtime->output = le_runtime_output(runtime->core);
    runtime->holders = 1;
    return runtime;
}

static inline void drop_runtime(Runtime *runtime)
{
    if (--runtime->holders > 0)
        return;
    le_runtime_free(runtime->core);
    Safefree(runtime->released);
    Safefree(runtime);
}

static void start_runtime(pTHX_ my_cxt_t *context)
{
    context->interpreter = THIS_INTERPRETER;
    context->runtime = new_runtime();
    context->runtime->direct_stream_classes = newHV();
    context->runtime->timer_classes = newHV();
    context->runtime->shared_loop = SvREFCNT_inc(get_sv("Linux::Event::_Backend::Shared::SHARED", GV_ADDMULTI));
    context->runtime->sockaddr_key = newSVpvs_share("sockaddr");
}

static void start_thread(pTHX)
{
    visit_every_scalar(aTHX_ clear_if_dangling);
    MY_CXT_CLONE;
    start_runtime(aTHX_ &MY_CXT);
}

/* Another package's CLONE may run before ours, and must not reach the parent's runtime. */
static inline Runtime *current_runtime(pTHX)
{
    dMY_CXT;
    if (UNLIKELY(MY_CXT.interpreter != THIS_INTERPRETER)) {
        start_thread(aTHX);
        return current_runtime(aTHX);
    }
    if (UNLIKELY(!MY_CXT.runtime))
        croak("Linux::Event cannot be used after its interpreter has ended");
    return MY_CXT.runtime;
}

static inline HV *library_class(pTHX_ Runtime *runtime, int class)
{
    static const char *const names[CLASS_COUNT] = {
        [CLASS_ADDRESS] = "Linux::Event::Address",
        [CLASS_ERROR] = "Linux::Event::Error",
        [CLASS_DEFERRED] = "Linux::Event::_Loop::Deferred",
        [CLASS_IO] = "Linux::Event::_Loop::Io",
        [CLASS_WATCH] = "Linux::Event::_Loop::Watch",
        [CLASS_TIMER] = "Linux::Event::Kernel::Timer",
        [CLASS_OPAQUE] = "Linux::Event::_Opaque",
        [CLASS_TLS] = "Linux::Event::TLS",
        [CLASS_READ] = "Linux::Event::_Operation::Read",
        [CLASS_OPERATION] = "Linux::Event::_Operation::Handle",
    };
    if (UNLIKELY(!runtime->classes[class]))
        runtime->classes[class] = (HV *)SvREFCNT_inc(gv_stashpv(names[class], GV_ADD));
    return runtime->classes[class];
}

/* Objects may outlive this: Perl's final sweep comes after the exit list. */
static void end_runtime(pTHX_ void *unused)
{
    dMY_CXT;
    Runtime *runtime = MY_CXT.runtime;
    PERL_UNUSED_ARG(unused);
    if (!runtime || MY_CXT.interpreter != THIS_INTERPRETER)
        return;
    le_flush_corked_output(runtime->core);
    le_restore_descriptors();
    MY_CXT.runtime = NULL;
    SvREFCNT_dec(runtime->direct_stream_classes);
    SvREFCNT_dec(runtime->timer_classes);
    SvREFCNT_dec(runtime->shared_loop);
    SvREFCNT_dec(runtime->sockaddr_key);
    SvREFCNT_dec(runtime->read_scalar);
    runtime->read_scalar = NULL;
    runtime->read_buffer = NULL;
    for (int class = 0; class < CLASS_COUNT; class++)
        SvREFCNT_dec(runtime->classes[class]);
    Zero(runtime->classes, CLASS_COUNT, HV *);
    runtime->timer_classes = NULL;
    runtime->last_timer_class = NULL;
    drop_runtime(runtime);
}
