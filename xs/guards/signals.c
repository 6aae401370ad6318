/* Keeping Perl's signal handlers from running in the middle of our code, or losing a subscribed signal. */

/* Perl's own functions, which are the same in every interpreter. */
static despatch_signals_proc_t run_perls_handlers;
static Sighandler1_t perls_immediate_handler;
static Sighandler3_t perls_immediate_handler_with_info;

/* The signals whose immediate handler waits for Perl's next safe point. Instances of one number merge. */
static struct {
    volatile sig_atomic_t is_due;
    void *interpreter;
    bool has_info;
    Siginfo_t info;
} postponed[NSIG];

static bool is_inside_run(pTHX)
{
    for (const PERL_SI *stack = PL_curstackinfo; stack; stack = stack->si_prev) {
        if (stack->si_type == PERLSI_MAGIC)
            return true;
    }
    return false;
}

static bool is_timeout(int number)
{
    struct itimerval timer;
    return number == SIGALRM && getitimer(ITIMER_REAL, &timer) == 0 && !timerisset(&timer.it_interval);
}

static bool must_postpone(pTHX_ int number)
{
    dMY_CXT;
    if (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGABRT)
        return false;
    if (MY_CXT.interpreter != THIS_INTERPRETER || !MY_CXT.runtime || !PL_psig_pend)
        return false;
    if (MY_CXT.runtime->output->is_busy)
        return true;
    /* A callback may rely on an alarm to break out of a C library that would otherwise never return. */
    bool is_in_callback = cxstack_ix >= 0;
    return is_inside_run(aTHX) && !(is_in_callback && is_timeout(number));
}

static void run_immediate_handler(int number, Siginfo_t *info, void *context)
{
    if (info)
        perls_immediate_handler_with_info(number, info, context);
    else
        perls_immediate_handler(number);
}

/* POSIX::sigaction installs these two unless the action is marked `safe`. */
static void handle_with_info(int number, Siginfo_t *info, void *context)
{
    dTHX;
    if (!must_postpone(aTHX_ number)) {
        run_immediate_handler(number, info, context);
        return;
    }
    postponed[number].interpreter = THIS_INTERPRETER;
    if ((postponed[number].has_info = info != NULL))
        postponed[number].info = *info;
    postponed[number].is_due = 1;
    PL_sig_pending = 1;
}

static void handle_without_info(int number)
{
    handle_with_info(number, NULL, NULL);
}

static bool is_postponed(pTHX_ int number)
{
    return postponed[number].is_due && postponed[number].interpreter == THIS_INTERPRETER;
}

/* Perl unblocks a signal after its handler, even if the handler has subscribed to it. An instance that
 * slipped through is sent again, now that it is blocked. */
static void after_handlers(pTHX_ void *unused)
{
    dSAVE_ERRNO;
    PERL_UNUSED_ARG(unused);
    for (int number = 1; number < NSIG; number++) {
        if (le_renew_signal_claim(number) && PL_psig_pend) {
            for (; PL_psig_pend[number] > 0; PL_psig_pend[number]--)
                kill(getpid(), number);
        }
        if (is_postponed(aTHX_ number))
            PL_sig_pending = 1;
    }
    RESTORE_ERRNO;
}

static void run_handlers(pTHX)
{
    static __thread int is_running_postponed;
    ENTER;
    SAVEDESTRUCTOR_X(after_handlers, NULL);
    run_perls_handlers(aTHX);
    for (int number = 1; number < NSIG; number++) {
        if (!is_postponed(aTHX_ number) || is_running_postponed)
            continue;
        dSAVE_ERRNO;
        Siginfo_t info = postponed[number].info;
        postponed[number].is_due = 0;
        ENTER;
        SAVEINT(is_running_postponed);
        is_running_postponed = 1;
        run_immediate_handler(number, postponed[number].has_info ? &info : NULL, NULL);
        LEAVE;
        RESTORE_ERRNO;
    }
    LEAVE;
}

static void forget_postponed_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        postponed[number].is_due = 0;
}

static void replace_installed_handlers(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0)
            continue;
        if (action.sa_handler == perls_immediate_handler)
            action.sa_handler = handle_without_info;
        else if (action.sa_sigaction == perls_immediate_handler_with_info)
            action.sa_sigaction = handle_with_info;
        else
            continue;
        sigaction(number, &action, NULL);
    }
}

static void install_signal_hooks(pTHX)
{
    if (PL_signalhook == run_handlers)
        return;
    if (!run_perls_handlers) {
        run_perls_handlers = PL_signalhook;
        perls_immediate_handler = PL_sighandler1p;
        perls_immediate_handler_with_info = PL_sighandler3p;
        replace_installed_handlers();
    }
    PL_signalhook = run_handlers;
    PL_sighandler1p = handle_without_info;
    PL_sighandler3p = handle_with_info;
}
