/* The arguments of a callback. Most callbacks keep none, so the scalars are used again. */

#define LONGEST_SHORT 1024
#define SHORTEST_IN_PLACE (LE_ROOM_SIZE / 4) /* a program that keeps the string keeps the whole room */
#define LARGEST_SPARE (128 * 1024)

static inline SV *lend_self(pTHX_ Dispatch *dispatch, Object *object)
{
    SV *self = dispatch->self ? dispatch->self : (dispatch->self = newSV_type(SVt_IV));
    SvRV_set(self, SvREFCNT_inc_simple_NN(referent_of(object)));
    SvROK_on(self);
    return self;
}

static inline void reclaim_self(pTHX_ Dispatch *dispatch)
{
    SV *self = dispatch->self;
    if (LIKELY(SvREFCNT(self) == 1 && SvFLAGS(self) == (SVt_IV | SVf_ROK))) {
        SvROK_off(self);
        SvREFCNT_dec_NN(SvRV(self));
    } else {
        SvREFCNT_dec_NN(take_value(&dispatch->self));
    }
}

static inline bool is_spare_string(const SV *string)
{
    return SvREFCNT(string) == 1 && (SvFLAGS(string) & ~(SVf_IsCOW | SVf_OOK)) == (SVt_PV | SVf_POK | SVp_POK)
        && SvLEN(string) <= LARGEST_SPARE;
}

/* For a long copy memcpy uses an instruction that some AMD processors run 15 times slower when the target
 * is a few bytes further into its page than the source, as neighbours from malloc often are. */
static inline void copy_bytes(char *target, const char *source, size_t length)
{
    const size_t page = 4096, piece = 2048;
    if (UNLIKELY(length > piece) && (PTR2UV(target) - PTR2UV(source)) % page < 64) {
        for (size_t count; (count = length < piece ? length : piece) > 0; length -= count, target += count, source += count)
            Move(source, target, count, char);
    }
    Copy(source, target, length, char);
}

/* One byte ends the string, and one more lets a copy share it. That is a gain only for a long one, and an
 * offset keeps Perl from sharing a short one. */
static SV *__attribute__((noinline)) make_room(pTHX_ SV **spare, size_t length)
{
    const size_t offset = 16;
    SV *bytes = *spare ? *spare : (*spare = newSV_type(SVt_PV));
    SV_CHECK_THINKFIRST_COW_DROP(bytes);
    SvOOK_off(bytes);
    SvCUR_set(bytes, 0);
    SvPOK_only(bytes);
    if (length <= LONGEST_SHORT) {
        SvPV_renew(bytes, offset + 2 * length + 2);
        SvCUR_set(bytes, offset);
        sv_chop(bytes, SvEND(bytes));
    } else if (SvLEN(bytes) < length + 2) {
        SvPV_renew(bytes, length + 2);
    }
    return bytes;
}

/* Takes over one count of `spare`, which may be NULL. */
static void __attribute__((noinline)) provide_room(pTHX_ Runtime *runtime, SV *spare)
{
    if (spare && (runtime->room || !is_spare_string(spare)))
        SvREFCNT_dec_NN(take_value(&spare));
    if (!runtime->room) {
        runtime->room = make_room(aTHX_ &spare, LE_ROOM_SIZE);
        runtime->room_start = (uint8_t *)SvPVX(runtime->room);
    }
}

static SV *lend_room(Dispatch *dispatch, size_t length)
{
    SV *room = dispatch->room = take_value(&dispatch->runtime->room);
    dispatch->runtime->room_start = NULL;
    SvCUR_set(room, length);
    *SvEND(room) = '\0';
    return room;
}

static inline SV *lend_bytes(pTHX_ Dispatch *dispatch, const char *start, size_t length)
{
    if (length >= SHORTEST_IN_PLACE && start == (const char *)dispatch->runtime->room_start)
        return lend_room(dispatch, length);
    SV **spare = dispatch->lent_string = length <= LONGEST_SHORT ? &dispatch->short_string : &dispatch->long_string;
    SV *bytes = *spare;
    if (UNLIKELY(!bytes || SvIsCOW(bytes) || SvLEN(bytes) < length + 2))
        bytes = make_room(aTHX_ spare, length);
    SvCUR_set(bytes, length);
    *SvEND(bytes) = '\0';
    copy_bytes(SvPVX(bytes), start, length);
    return bytes;
}

static inline void reclaim_bytes(pTHX_ Dispatch *dispatch)
{
    SV **spare = dispatch->lent_string;
    if (spare && *spare && UNLIKELY(!is_spare_string(*spare)))
        SvREFCNT_dec_NN(take_value(spare));
    if (UNLIKELY(dispatch->room || !dispatch->runtime->room))
        provide_room(aTHX_ dispatch->runtime, take_value(&dispatch->room));
}

static inline SV *sockaddr_of(pTHX_ Runtime *runtime, SV *address)
{
    SV *packed = fetch_shared((HV *)SvRV(address), runtime->sockaddr_key);
    return packed ? packed : &PL_sv_undef;
}

/* An Address that nobody has kept or looked into can become the next one. */
static inline SV *lend_address(pTHX_ Dispatch *dispatch, const char *start, size_t length)
{
    SV *packed = dispatch->sockaddr;
    if (!dispatch->address) {
        LeValue node = { LE_KIND_ADDRESS, PTR2UV(start), length };
        dispatch->address = read_address(aTHX_ dispatch->runtime, &node);
    } else if (SvIsCOW(packed) || SvCUR(packed) != length) {
        sv_setpvn(packed, start, length);
    } else {
        Copy(start, SvPVX(packed), length, char);
    }
    return dispatch->address;
}

static void reclaim_address(pTHX_ Dispatch *dispatch)
{
    SV *address = dispatch->address;
    HV *fields = SvREFCNT(address) == 1 && SvFLAGS(address) == (SVt_IV | SVf_ROK) ? (HV *)SvRV(address) : NULL;
    bool is_untouched = fields && SvREFCNT(fields) == 1 && SvTYPE(fields) == SVt_PVHV && !SvOOK(fields)
        && !SvMAGIC(fields) && !SvREADONLY(fields) && SvSTASH(fields) == dispatch->runtime->classes[CLASS_ADDRESS]
        && HvTOTALKEYS(fields) == 1 && is_spare_string(dispatch->sockaddr = sockaddr_of(aTHX_ dispatch->runtime, address));
    if (!is_untouched)
        SvREFCNT_dec_NN(take_value(&dispatch->address));
}

static void push_values(pTHX_ Dispatch *dispatch)
{
    dSP;
    const LeValue *cursor = dispatch->runtime->output->reply;
    size_t count = (cursor++)->length;
    EXTEND(SP, (SSize_t)count + 1);
    while (count-- > 0)
        mPUSHs(read_value(aTHX_ dispatch->runtime, &cursor));
    PUTBACK;
}

/* Copies all that the core has lent, and leaves room for the sub. A new Perl stack has room for these. */
static inline void push_arguments(pTHX_ Dispatch *dispatch, Object *object)
{
    const LeStep *step = &dispatch->step;
    SV **sp = PL_stack_base;
    PUSHMARK(SP);
    if (step->action != LE_ACTION_CALL_BARE)
        PUSHs(lend_self(aTHX_ dispatch, object));
    if (step->action == LE_ACTION_CALL_WITH_BYTES || step->action == LE_ACTION_CALL_WITH_PACKET)
        PUSHs(lend_bytes(aTHX_ dispatch, (const char *)step->bytes, step->length));
    if (step->action == LE_ACTION_CALL_WITH_PACKET)
        PUSHs(lend_address(aTHX_ dispatch, (const char *)step->address, step->address_length));
    if (step->action == LE_ACTION_CALL_WITH_FLAGS) {
        mPUSHs(newSViv(step->readable));
        mPUSHs(newSViv(step->writable));
    }
    PUTBACK;
    if (step->action == LE_ACTION_CALL_WITH_VALUES)
        push_values(aTHX_ dispatch);
    /* Every string that the core gives a callback came from outside. */
    for (sp = PL_stack_sp; UNLIKELY(TAINTING_get) && sp > PL_stack_base; sp--)
        taint_strings(aTHX_ *sp);
}

static inline void reclaim_arguments(pTHX_ Dispatch *dispatch)
{
    LeAction action = dispatch->step.action;
    PL_stack_sp = PL_stack_base;
    if (action != LE_ACTION_CALL_BARE)
        reclaim_self(aTHX_ dispatch);
    if (action == LE_ACTION_CALL_WITH_BYTES || action == LE_ACTION_CALL_WITH_PACKET)
        reclaim_bytes(aTHX_ dispatch);
    if (action == LE_ACTION_CALL_WITH_PACKET)
        reclaim_address(aTHX_ dispatch);
    FREETMPS;
}
