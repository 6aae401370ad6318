/* Entering a callback without call_sv, whose set-up a whole run can share. */

/* Builds the frame of an ordinary Perl sub, as perlguts describes under "Dynamic Scope and the Context
 * Stack", and returns its first op. NULL leaves the call to Perl. The stack holds only the arguments. */
static ALWAYS_INLINE OP *push_sub_frame(pTHX_ CV *code)
{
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
}

static ALWAYS_INLINE void run_sub(pTHX_ SV *code)
{
    static UNOP entersub = { .op_type = OP_ENTERSUB, .op_flags = OPf_STACKED | OPf_WANT_VOID, .op_spare = 1 };
    OP *caller = PL_op, *first;
    if (UNLIKELY(PL_perldb)) {
        /* This goes through DB::sub. */
        call_sv(code, G_VOID | G_DISCARD);
        return;
    }
    PL_op = (OP *)&entersub;
    if (UNLIKELY(!(first = push_sub_frame(aTHX_ (CV *)code)))) {
        dSP;
        XPUSHs(code);
        PUTBACK;
        first = PL_ppaddr[OP_ENTERSUB](aTHX);
    }
    if ((PL_op = first))
        CALLRUNOPS(aTHX);
    PL_op = caller;
    PL_stack_sp = PL_stack_base;
}

#define enter_sub(code) run_sub(aTHX_ code)
