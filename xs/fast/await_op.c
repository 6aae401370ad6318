/* Two shorter ways through `await`, most of whose time goes into calling methods by name. */

/* They are tested with Future::AsyncAwait only on Perl 5.36. */
#if PERL_VERSION != 36

#define skip_await()            false
#define shorten_await_methods() NOOP

#else

/* For a method that is the operand of `await`, and has its result already. Perl goes on after the op that
 * PL_op names when the method returns, so this passes over `await`, and the method returns the result itself. */
#define skip_await() (PL_op = PL_op->op_next, true)

static Perl_ppaddr_t perls_method_op;

static inline XSUBADDR_t find_await_method(pTHX_ SV *invocant, const SV *name, bool is_void)
{
    if (object_if(invocant, TYPE_READ)) {
        return IS_KEY(name, "AWAIT_IS_READY") ? read_is_ready
             : IS_KEY(name, "AWAIT_GET")      ? read_get
             : is_void && IS_KEY(name, "AWAIT_ON_READY") ? read_on_ready : NULL;
    }
    XSUBADDR_t method = IS_KEY(name, "AWAIT_IS_CANCELLED") ? future_is_cancelled
                      : is_void && IS_KEY(name, "AWAIT_CHAIN_CANCEL") ? future_chain_cancel : NULL;
    return method && async_future_of(aTHX_ invocant) ? method : NULL;
}

/* Stands in for the op with which call_method looks a method up. The call that follows is the last op. */
static OP *call_await_method(pTHX)
{
    OP *call = PL_op->op_next;
    SV **invocant = PL_stack_base + TOPMARK + 1;
    XSUBADDR_t method = !call->op_next && invocant < PL_stack_sp && *invocant && !SvGMAGICAL(*invocant) && !PL_perldb
        ? find_await_method(aTHX_ *invocant, *PL_stack_sp, (call->op_flags & OPf_WANT) == OPf_WANT_VOID)
        : NULL;
    if (!method)
        return perls_method_op(aTHX);
    PL_stack_sp--;
    PL_op = call;
    method(aTHX_ NULL);
    return NULL;
}

/* From the first async sub that suspends on one of our operations. The table of ops is the whole process's. */
static void shorten_await_methods(void)
{
    Perl_ppaddr_t current = PL_ppaddr[OP_METHOD];
    if (!perls_method_op && current != call_await_method) {
        perls_method_op = current;
        PL_ppaddr[OP_METHOD] = call_await_method;
    }
}

#endif
