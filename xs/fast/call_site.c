/* A shorter way into the hottest methods.
 *
 * Finding a method and entering it costs Perl more than these methods take. So each of them, when first
 * called from a place, puts the op below in that place's method lookup. The op keeps no cache: it reads
 * Perl's own caches, and hands over to Perl for anything but a plain hit on one of these methods. */

#include "prefetch.c"
#include "shared_key.h"

/* As its CvFILE, this marks a method that has used BEGIN_HOT_METHOD. */
static const char hot_method_file[] = __FILE__;

static inline HV *class_of_invocant(pTHX_ SV *invocant)
{
    if (!invocant || SvGMAGICAL(invocant))
        return NULL;
    if (SvROK(invocant)) {
        prefetch_timer(aTHX_ SvRV(invocant));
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
    I32 saved = PL_savestack_ix;
    PL_op = PL_op->op_next;
    CvXSUB(method)(aTHX_ method);
    OP *next = PL_op->op_next;
    LEAVE_SCOPE(saved);
    return next;
}

/* A debugger or profiler must go on seeing every call, and Perl must refuse an assignment to one. */
static void __attribute__((noinline)) patch_call_site(pTHX_ CV *method, OP *call)
{
    OP *lookup = call->op_flags & OPf_KIDS ? cUNOPx(call)->op_first : NULL;
    if (!CvDYNFILE(method))
        CvFILE(method) = (char *)hot_method_file;
    call->op_spare = 1;
    if (lookup && !OpHAS_SIBLING(lookup) && lookup->op_flags & OPf_KIDS)
        lookup = cUNOPx(lookup)->op_first;
    while (lookup && OpHAS_SIBLING(lookup))
        lookup = OpSIBLING(lookup);
    if (lookup && lookup->op_ppaddr == PL_ppaddr[OP_METHOD_NAMED] && lookup->op_next == call && !PL_perldb
        && !(call->op_private & OPpENTERSUB_DB) && (call->op_private & OPpENTERSUB_LVAL_MASK) != OPpLVAL_INTRO
        && SvIsCOW_shared_hash(cMETHOPx_meth(lookup)))
        lookup->op_ppaddr = call_hot_method;
}

/* op_spare says that the call site has been examined. */
#define note_hot_call(cv) \
    if (UNLIKELY(!PL_op->op_spare || CvFILE(cv) != hot_method_file) && PL_op->op_type == OP_ENTERSUB) \
        patch_call_site(aTHX_ cv, PL_op)
