/* A shorter way into the hottest methods.
 *
 * Finding a method and entering it costs Perl more than these methods take. So each of them, when first
 * called from a place, puts the op below in that place's method lookup. The op remembers nothing: it reads
 * Perl's own caches, and hands over to Perl for anything but a plain hit on one of these methods. */

/* Marks a method that returns one value, changes no argument, and leaves nothing on the save stack. */
static const char hot_method_file[] = __FILE__;

static void mark_hot_method(pTHX_ const char *name)
{
    CV *method = get_cv(name, 0);
    if (!CvDYNFILE(method))
        CvFILE(method) = (char *)hot_method_file;
}

/* An empty scalar has no use for its string pointer. A Timer's says where its magic and its slot in the core
 * are, so that the cache fetches them while Perl's half is still on its way. Nothing ever relies on it. */
enum { HINT_INDEX_BITS = 21, HINT_ALIGNMENT = 16 };

static inline void leave_prefetch_hint(Object *timer, LeHandle handle)
{
    UV hint = PTR2UV(timer) / HINT_ALIGNMENT << HINT_INDEX_BITS | handle % (1 << HINT_INDEX_BITS);
    SvPV_set(referent_of(timer), INT2PTR(char *, hint));
}

static inline void follow_prefetch_hint(pTHX_ const SV *referent)
{
    dMY_CXT;
    UV hint = PTR2UV(referent->sv_u.svu_pv);
    if (SvTYPE(referent) != SVt_PVMG || !hint || !MY_CXT.runtime)
        return;
    __builtin_prefetch(INT2PTR(void *, (hint >> HINT_INDEX_BITS) * HINT_ALIGNMENT));
    __builtin_prefetch(le_timer_location(MY_CXT.runtime->core, hint % (1 << HINT_INDEX_BITS)));
}

static inline HV *class_of_invocant(pTHX_ const SV *invocant)
{
    if (!invocant || SvGMAGICAL(invocant))
        return NULL;
    if (SvROK(invocant)) {
        follow_prefetch_hint(aTHX_ SvRV(invocant));
        return SvOBJECT(SvRV(invocant)) ? SvSTASH(SvRV(invocant)) : NULL;
    }
    const SV *cached = SvIsCOW_shared_hash(invocant) ? fetch_shared(PL_stashcache, invocant) : NULL;
    return cached && SvIOK(cached) ? INT2PTR(HV *, SvIVX(cached)) : NULL;
}

static inline CV *find_hot_method(pTHX_ HV *class, const SV *name)
{
    const GV *glob = class && SvOOK(class) ? (const GV *)fetch_shared(class, name) : NULL;
    CV *method = glob && isGV_with_GP(glob) ? GvCV(glob) : NULL;
    if (!method || CvFILE(method) != hot_method_file || !CvISXSUB(method) || !CvXSUB(method))
        return NULL;
    return !GvCVGEN(glob) || GvCVGEN(glob) == HvMROMETA(class)->cache_gen + PL_sub_generation ? method : NULL;
}

static OP *call_hot_method(pTHX)
{
    SV **invocant = PL_stack_base + TOPMARK + 1;
    HV *class = invocant <= PL_stack_sp ? class_of_invocant(aTHX_ *invocant) : NULL;
    CV *method = find_hot_method(aTHX_ class, cMETHOPx_meth(PL_op));
    if (UNLIKELY(!method))
        return PL_ppaddr[OP_METHOD_NAMED](aTHX);
    PL_op = PL_op->op_next;
    CvXSUB(method)(aTHX_ method);
    return PL_op->op_next;
}

/* A debugger or profiler must go on seeing every call. */
static void __attribute__((noinline)) shorten_call(pTHX_ OP *call)
{
    OP *lookup = call->op_flags & OPf_KIDS ? cUNOPx(call)->op_first : NULL;
    call->op_spare = 1;
    if (lookup && !OpHAS_SIBLING(lookup) && lookup->op_flags & OPf_KIDS)
        lookup = cUNOPx(lookup)->op_first;
    while (lookup && OpHAS_SIBLING(lookup))
        lookup = OpSIBLING(lookup);
    if (lookup && lookup->op_ppaddr == PL_ppaddr[OP_METHOD_NAMED] && lookup->op_next == call && !PL_perldb
        && !(call->op_private & (OPpLVAL_INTRO | OPpENTERSUB_DB)) && SvIsCOW_shared_hash(cMETHOPx_meth(lookup)))
        lookup->op_ppaddr = call_hot_method;
}

static inline void note_hot_call(pTHX)
{
    if (UNLIKELY(!PL_op->op_spare) && PL_op->op_type == OP_ENTERSUB)
        shorten_call(aTHX_ PL_op);
}

static void mark_hot_methods(pTHX)
{
    static const char *const names[] = {
        "Linux::Event::Kernel::Timer::new",    "Linux::Event::Kernel::Timer::reschedule",
        "Linux::Event::Kernel::Timer::cancel", "Linux::Event::_Loop::Deferred::cancel",
        "Linux::Event::_Loop::Io::cancel",           "Linux::Event::Loop::defer",
        "Linux::Event::_Stream::Base::write",    "Linux::Event::_Stream::Base::send",
        "Linux::Event::IO::Sock::Dgram::send", "Linux::Event::_Core::Native::data",
        "Linux::Event::Kernel::Timer::abandon", "Linux::Event::Loop::after_fork",
        "Linux::Event::_Loop::Io::events",
    };
    for (size_t index = 0; index < C_ARRAY_LENGTH(names); index++)
        mark_hot_method(aTHX_ names[index]);
}
