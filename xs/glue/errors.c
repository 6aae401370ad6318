/* Calling the library's own Perl subs, which word every refusal. */

/* Calls a sub or a method with the values up to a NULL. Its result is mortal. */
static SV *call_perl(pTHX_ SV *code, I32 flags, ...)
{
    bool was_catching = enter_own_stack(aTHX);
    dSP;
    va_list arguments;
    ENTER;
    PUSHMARK(SP);
    va_start(arguments, flags);
    for (SV *argument; (argument = va_arg(arguments, SV *));)
        XPUSHs(argument);
    va_end(arguments);
    PUTBACK;
    ENTER; /* call_sv leaves an entry on the save stack, which a hot method may not */
    call_sv(code, flags | G_SCALAR);
    LEAVE;
    SPAGAIN;
    SV *result = POPs;
    PUTBACK;
    LEAVE;
    leave_own_stack(aTHX_ was_catching);
    return result;
}

#define LIBRARY_SUB(name) newSVpvs_flags("Linux::Event::" name, SVs_TEMP)
#define METHOD(name)      newSVpvs_flags(name, SVs_TEMP), G_METHOD

static void refuse_sv(pTHX_ CV *cv, SV *reason, bool is_bare)
{
    SV *method = cv ? cv_name(cv, NULL, CV_NAME_NOTQUAL) : &PL_sv_undef;
    croak_sv(call_perl(aTHX_ LIBRARY_SUB("_Core::Refusal::message"), 0, reason, method, boolSV(is_bare), NULL));
}

static void refuse(pTHX_ CV *cv, const char *reason)
{
    refuse_sv(aTHX_ cv, sv_2mortal(newSVpv(reason, 0)), false);
}

/* An Error that is thrown names the program's call, as a refusal does. */
static void note_place_of_call(pTHX_ SV *error)
{
    SV *place = call_perl(aTHX_ LIBRARY_SUB("_Core::Refusal::message"), 0, &PL_sv_no, &PL_sv_undef, &PL_sv_yes, NULL);
    (void)hv_stores((HV *)SvRV(error), "thrown_at", newSVsv(place));
}

/* `failure` is the reply that came with the status. */
static void __attribute__((noreturn, cold)) throw_failure(pTHX_ CV *cv, LeStatus status, SV *failure)
{
    if (SvROK(failure)) {
        note_place_of_call(aTHX_ failure);
        croak_sv(failure);
    }
    refuse_sv(aTHX_ cv, failure, !(status & LE_REFUSED));
}

static inline void check_pairs(pTHX_ CV *cv, SSize_t count)
{
    if (UNLIKELY(count % 2))
        refuse(aTHX_ cv, "odd option list: options must be key/value pairs");
}

static inline void check_count(pTHX_ CV *cv, SSize_t items, SSize_t least, SSize_t most)
{
    if (UNLIKELY(items < least || items > most))
        refuse(aTHX_ cv, items < least ? "too few arguments" : "too many arguments");
}

/* Starts a public method: checks the number of its arguments, and fetches the magical ones. */
#define BEGIN_METHOD(least, most) check_count(aTHX_ cv, items, least, most), fetch_arguments(aTHX_ ax, items)

/* The same for a method that programs call by the million, which xs/fast/ may then enter directly. It must
 * change no argument, and return exactly one value in scalar context. */
#define BEGIN_HOT_METHOD(least, most) \
    STMT_START { note_hot_call(cv); BEGIN_METHOD(least, most); } STMT_END
