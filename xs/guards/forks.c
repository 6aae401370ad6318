/* Signals around Perl's `fork` and `system`.
 *
 * Both ops go on to change signal state after the fork handlers have run. Each then touches a scalar, its
 * result or its last argument, so one-time magic on that scalar lets us act after them. */

static const int ignored_by_system[] = { SIGINT, SIGQUIT };

/* mg_private has a bit for each signal to send again. Without any, this is the child. */
static int finish_fork(pTHX_ SV *scalar, MAGIC *magic)
{
    if (!magic->mg_private)
        le_unblock_inherited_signals();
    for (size_t index = 0; index < C_ARRAY_LENGTH(ignored_by_system); index++) {
        if (magic->mg_private & 1 << index)
            kill(getpid(), ignored_by_system[index]);
    }
    return sv_unmagicext(scalar, PERL_MAGIC_ext, magic->mg_virtual);
}

static const MGVTBL when_set = { .svt_set = finish_fork }, when_read = { .svt_get = finish_fork };

/* A thread without an interpreter may fork too. */
static bool is_running_op(pTHX_ unsigned type)
{
#ifdef MULTIPLICITY
    if (!aTHX)
        return false;
#endif
    return PL_op && PL_op->op_type == type;
}

/* The core's fork handler has unblocked our signals, but Perl is about to restore the mask that it saved. */
static void in_forked_child(void)
{
    dTHX;
    forget_postponed_signals();
    if (!le_has_inherited_signals())
        return;
    if (is_running_op(aTHX_ OP_FORK))
        sv_magicext(PAD_SV(PL_op->op_targ), NULL, PERL_MAGIC_ext, &when_set, NULL, 0);
    else if (is_running_op(aTHX_ OP_SYSTEM) && PL_stack_sp > PL_stack_base)
        sv_magicext(*PL_stack_sp, NULL, PERL_MAGIC_ext, &when_read, NULL, 0);
}

/* `system` is about to ignore INT and QUIT, which discards a pending one that we subscribe to. */
static void in_forking_parent(void)
{
    dTHX;
    sigset_t pending;
    U16 lost = 0;
    if (!is_running_op(aTHX_ OP_SYSTEM) || sigpending(&pending) != 0)
        return;
    for (size_t index = 0; index < C_ARRAY_LENGTH(ignored_by_system); index++)
        lost |= (sigismember(&pending, ignored_by_system[index]) && le_renew_signal_claim(ignored_by_system[index])) << index;
    if (lost)
        sv_magicext(PAD_SV(PL_op->op_targ), NULL, PERL_MAGIC_ext, &when_set, NULL, 0)->mg_private = lost;
}

/* Once for the process, and after the first runtime, so that the core's handler runs before ours. */
static void install_fork_hooks(void)
{
    static bool is_installed;
    if (!__atomic_test_and_set(&is_installed, __ATOMIC_SEQ_CST))
        pthread_atfork(NULL, in_forking_parent, in_forked_child);
}
