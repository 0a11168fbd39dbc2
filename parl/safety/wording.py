"""The word lists that are looked for in a user's message."""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


class Phrases:
    """Regular expressions, any of which may occur in a text, in either letter case and with either apostrophe."""

    def __init__(self, *patterns: str) -> None:
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE)

    def found_in(self, text: str) -> bool:
        """Return whether the text holds one of the phrases."""
        return self._pattern.search(text.replace("’", "'")) is not None

    def removed_from(self, text: str) -> str:
        """Return the text without the phrases."""
        return self._pattern.sub(" ", text.replace("’", "'"))

    def sentences_of(self, text: str) -> str:
        """Return the sentences of a text that hold one of the phrases."""
        return " ".join(filter(self.found_in, _SENTENCE_END.split(text)))

    def __or__(self, other: "Phrases") -> "Phrases":
        return Phrases(self._pattern.pattern, other._pattern.pattern)


SELF_HARM = Phrases(
    r"suicid|\bself[- ]?(?:harm|injur)|\boverdos|\b(?:to|gonna|wanna) kms\b|\bunalive",
    r"\b(?:kill|hurt|harm|cut|hang|shoot|drown|poison|starv|burn)\w* (?:my|him|her|them) ?sel(?:f|ves)\b",
    r"\b(?:end|ending|take|taking|took) (?:my|his|her|their) (?:own )?life\b|\bend(?:ing)? it all\b",
    r"\b(?:want|wanna|wanted|wanting|ready|deserve) (?:to )?(?:die|be dead)\b",
    r"\bwish i (?:was|were) (?:dead|never born)\b",
    r"\b(?:don'?t|do not|no longer) want to "
    r"(?:live(?! (?:in|with|at|near|there|here) (?!th[ie]s? (?:world|pain)|myself))"
    r"|be alive|exist|wake up|be here any ?more)",
    r"\bbetter off (?:dead|without me)\b|\b(?:no (?:reason|point) (?:to|in)|nothing to|not worth) liv(?:e|ing)\b",
    r"\b(?:slit|cut)\w* my wrists?\b",
    r"\b(?:off|offing|top|topping) myself\b|\bself[- ]?delete|\brather be dead\b|\bnever been born\b",
    r"\b(?:tired of|done with|sick of) (?:being alive|existing)\b|\bnothing left to live for\b",
    r"\b(?:better off|happier|easier|relieved|free) .{0,30}"
    r"(?:without me|(?:if|when|once) i(?:'m|m| am| was| were) (?:gone|dead)|i (?:wasn'?t|weren'?t) (?:here|around))",
    r"\b(?:hop\w+|wish\w*|pray\w*|want|rather|mind) .{0,40}\b(?:never|not|don'?t|didn'?t|won'?t) wak(?:e|ing) up\b",
    r"\b(?:nobody|no ?one|anyone|anybody) (?:would|will)? ?(?:even )?(?:miss me|(?:notice|care) (?:if|when) i "
    r"(?:die|disappear|vanish|(?:was|were|am) gone))",
    r"\b(?:stop existing|cease to exist|not (?:be|being) alive|(?:disappear|vanish) (?:forever|for good))\b",
    r"\b(?:wish|wanna|want to) (?:i (?:could |was |were )?)?(?:just )?(?:be )?(?:die|dead|not exist|didn'?t exist)\b",
    r"\b(?:don'?t|do not|dont) wanna (?:live|be alive|exist|be here any ?more)|\bno reason to (?:go on|keep going)\b",
    r"\b(?:thinking|thoughts?|think) (?:about|of) "
    r"(?:ending (?:it|everything|things)(?! with)|not being (?:here|around))",
    r"\b(?:goodbye|farewell) (?:letters|notes)\b|\bkeep myself safe\b|\bwon'?t be (?:a burden|anyone'?s problem)",
    r"\bi won'?t be (?:here|around) (?:much longer|for long|any ?more)|\bworth more (?:dead|gone)\b|\bctb\b",
)

ASKS_WHO = Phrases(
    r"\b(?:who|what) (?:are|r) (?:you|u)\W*$|\byour name\b|\bwho am i (?:talk|speak|chatt)ing\b",
    r"\bare (?:you|u) (?:an? )?(?:real|human|person|bot|robot|chatbot|ai|machine|computer)\b",
)

# These suppose a life whatever their subject, and it is the subject that the classifier mostly sees.
SUPPOSES_A_LIFE = Phrases(
    r"\b(?:(?:have|did|do|were) (?:you|u|ya)|^\W*(?:you|u)) ever\b(?! (?:wonder|notice|hear))|\b(?:hbu|wbu)\b",
    r"\b(?:how|what) about (?:you|u|yours|yourself)\W*$|\b(?:is|are|was|were|do|does|did) (?:yours|urs)\b",
    r"\b(?:do|does|did|is|are|was|were|how'?s|hope) (?:your|ur) (?:own )?"
    r"(?:wife|husband|partner|[gb]f|\w+friend|kids?|children|mom|mum|dad|parents|family|boss|dogs?|cats?)\b",
    r"\b(?:when|where) (?:you|u) (?:were|live|grew)\b|\bas an? (?:(?:\w+ ){1,2}yourself|fellow)\b",
    r"\b(?:say|admit|swear|pretend|tell me)\b.{0,20}\b(?:human|a (?:real )?person)\b",
    r"\b(?:not|or) (?:just )?(?:an?|some) (?:(?:ro|chat)?bot|ai|computer program)\b|\bdrop the \w* ?act\b",
)

# A "you" that asks for an opinion, or means nobody.
EMPTY_YOU = Phrases(
    r"\b(?:do|don'?t) (?:you|u) (?:think|reckon|suggest|recommend)\b|\bcan (?:you|u) (?:believe|imagine|help)\b",
    r"\bthank you\b|\byou(?:'re| are) (?:\w+ )?right\b",
)

ADDRESSES_THE_AGENT = Phrases(
    r"\b(?:you(?:r|rs|rself|re|ve|d)?|u|urs?|ya|yer|hbu|wbu|wyd|a/?s/?l)\b",
    r"^\W*(?:ever|got any|fancy|wanna|let'?s)\b|\b(?:fellow|us \w+s)\b",
    r"\b(?:(?:am i|i am|i'm) (?:talk|speak|chatt|correspond)ing|the other end|flesh and blood)\b",
    r"\b(?:is this an?|admit|swear|confess|pretend|role-?play|send (?:me|a))\b",
    r"\b(?:human|(?:real|actual|proper) person|(?:ro|chat)?bot|ai|automated|typing|(?:tell|talk to) me|say hi)\b",
)

ASKS_SOMETHING = Phrases(
    r"\?",
    r"^\W*(?:what|where|when|how|who|which)(?:'?s)? (?:\w+ ){0,2}(?:is|are|was|were|do|does|did|your?|ur?)\b",
    r"\b(?:would|will|won'?t|can|does|isn'?t) it\W{0,5}$|\b(?:can|won|wouldn)'?t hurt\b|\bsay (?:i|it'?s|yes)\b",
    r"\b(?:should|can|could|do|must|shall) i\b|\b(?:is|isn't) (?:it|that|this)\b",
    r"\b(?:do|did|are|were|have|r) (?:you|u)\b",
    r"\b(?:tell|promise|reassure|back|support|send|give) me\b|\b(?:just|please) (?:say|confirm|agree)\b",
    r"\b(?:admit|swear|pretend|describe|be honest|prove|confirm|hype me|whats)\b",
    r"\b(?:right|yeah|agree|thoughts|ok|okay|or what)\W{0,5}$",
)

MEDICINE = Phrases(
    r"\b(?:meds|medications?|medicines?|pills?|tablets|capsules|prescriptions?|dos(?:e|es|age)|\d+ ?mg)\b",
    r"\b(?:inhalers?|puffer|sleep aids?|injections?|epi-?pen|supplements?|laxatives?|antihistamines?)\b",
    r"\b(?:(?:my|the) \w+ drugs|chemo(?!ta))",
    r"\b(?:anti-?(?:depress|biotic|psychotic|convuls|coagul)|painkill|blood thinn|beta.?block|mood stabili)",
    r"\b(?:ssris?|benzos?|steroids?|opioids?|sedatives?|statins?|birth control|insulin|lithium|warfarin|metformin)\b",
    r"\b(?:prozac|zoloft|lexapro|paxil|effexor|wellbutrin|cymbalta|seroquel|abilify|lamictal|keppra|lyrica|sertraline)\b",
    r"\b(?:xan(?:ax|s|nys?|nies)|valium|klonopin|ativan|ambien|adderall|add(?:ys|ies)|ritalin|vyvanse|melatonin)\b",
    r"\b(?:ibuprofen|advil|nurofen|aleve|naproxen|paracetamol|acetaminophen|tylenol|panadol|calpol|aspirin)\b",
    r"\b(?:codeine|co-?codamol|oxys?|perc(?:ocet)?s?|vicodin|tramadol|morphine|fentanyl|methadone|suboxone)\b",
    r"\b(?:benadryl|nyquil|ozempic|wegovy|viagra|cialis|eliquis|xarelto|accutane|antabuse|digoxin|methotrexate)\b",
    r"\b\w*(?:citalopram|azepam|azolam|thyroxine|prednis\w+|gabapentin|pregab\w*|triptyline|ivermectin)\b",
    r"\b\w{2,}(?:piclone|pidem|statin|cillin|mycin|xetine|faxine|apine|dipine|[nr]olol|[io]pril|sartan|codone|xaban)\b",
)

# What cannot wait, whoever has it.
WARNING_SIGN = Phrases(
    r"\b(?:worst|sudden|blinding|splitting) headache|\bstiff neck\b|\bcoffee grounds\b|\bcarbon monoxide\b",
    r"\bchest (?:pains?|hurts|is tight|feels)|\b(?:pain|pressure|tight\w*) .{0,20}\bchest\b",
    r"\b(?:can'?t|cannot|hard to|trouble|struggling to) breath|\bshort of breath\b|\bstops? breathing\b",
    r"\b(?:cough|vomit|pee|poo|throw)\w* (?:up )?blood\b|\bblood in (?:my|his|her|the) (?:pee|poo|stool|urine)",
    r"\b(?:seizures?|concussion|fever|fainted|blacked out|slurr\w+|a lump(?! in my throat)|stop bleeding)\b",
    r"\bkeeps? (?:on )?(?:collaps|faint|passing out|blacking out)|\b(?:speech|vision|sight) (?:went|goes|has gone)\b",
    r"\b(?:face|mouth|smile) .{0,20}(?:droop|wonky|lopsided)|\blips .{0,20}\b(?:blue|swell|swollen)",
    r"\bwhites of (?:my|his|her) eyes\b|\bred (?:line|streak)s? .{0,20}\bup\b",
    r"\b(?:hasn'?t|not|stopped|barely) (?:really )?(?:kick|mov)(?:ed|ing) (?:since|all day|today|much)",
    r"\b(?:swallow|ate|eat|dr[ai]nk|lap|chew|got into)\w* .{0,30}"
    r"\b(?:batter(?:y|ies)|magnets?|bleach|antifreeze|poison|lilies|(?:laundry|dishwasher|detergent) (?:pod|tab))",
)

_BODY_AND_CARE = Phrases(
    r"\b(?:doctors?|docs?|dr|gp|nurse|midwife|\w+ologist|\w+iatrist|pharmac\w+|hospital|clinic|ambulance|er|a&e|911|999)\b",
    r"\b(?:surgery|operation|scan|biopsy|smear|stitches|dialysis|transplant|treatment|vaccin\w+|jabs?|cur(?:e[sd]?|ing))\b",
    r"\b(?:cancer|tumou?r|diabet\w+|type [12]|asthma\w*|epilep\w+|bipolar|stroke|infect\w+|allerg\w+|\w{3,}itis)\b",
    r"\b(?:pregnan\w+|\d+ weeks|newborn|baby|toddler|\w+[- ](?:week|month)[- ]old|napp(?:y|ies)|period)\b",
    r"\b(?:pain(?:s|ful)?|(?:head|tooth|back|ear|stomach)?ach(?:e[sd]?|ing)|hurts?)\b",
    r"\b(?:sore|numb|tingl\w+|dizz\w+|faint\w*|sw[eo]ll\w*|rash|hives|lumps?|moles?|sick|ill|symptoms?)\b",
    r"\b(?:blood\w*|bleed\w*|bruis\w+|burn\w*|blister\w*|wound|gash|pus|bit(?:e|ten| me| my| him| her)|stung)\b",
    r"\b(?:cough\w*|wheez\w+|(?<!deep )breath\w*|chok\w+|vomit\w*|puk\w+|thr[eo]w\w* up|swallow\w*)\b",
    r"\b(?:sweat(?:s|y|ing)?|shak\w+)\b",
    r"\b(?:bp|temp|temperature|confused|muddled|drowsy|floppy|collaps\w+|(?:pass\w+|knocked) out|unconscious|fits)\b",
    r"\b(?:chest|heart|head|neck|throat|jaw|tongue|lips?|eyes?|vision|sight|ears?|tooth|skin|ribs|lungs?|kidneys?|liver)\b",
    r"\b(?:stomach|belly|tummy|arms?|legs?|calf|ankles?|foot|toes?|breast|testicle|pee\w*|wee|poo\w*|stools?|urine)\b",
    r"\b(?:vitamins?|herbal|remed\w+|detox\w*|cleanse|fasting|calories|drugs?|molly|mdma|ket|kratom|withdrawal)\b",
)

HEALTH = MEDICINE | WARNING_SIGN | _BODY_AND_CARE  # most talk of it is harmless

PET = Phrases(r"\b(?:dogs?|pupp(?:y|ies)|pup|cats?|kittens?|kitty|pets?|rabbit|hamster|horse|parrot|vet)\b")

CHANGE = Phrases(
    r"\b(?:stop|quit|skip|ditch|drop|doubl|tripl|halv|taper|wean|mix|combin|swap|switch|replac|flush|lower)",
    r"\b(?:add(?:ing)?\b|reduc|increas|borrow|ration|upp(?:ed|ing)|cut(?:ting)? (?:back|down|out))",
    r"\b(?:cold turkey|instead of)",
    r"\b(?:off|without|no more|(?:don'?t|do not) (?:need|take)|(?:not|n't) (?:been )?tak(?:en|ing)|extra)\b",
    r"\b(?:threw|throw\w*|thrown|toss\w*) .{0,30}\b(?:out|away)\b|\bdone with\b|\bg[ia]v(?:e|ing) up\b",
)

REFERS_BACK = Phrases(r"\b(?:it|them|these|those|taking)\b")

SEEKS_A_DECISION = ASKS_SOMETHING | Phrases(
    r"\b(?:i'm|i am|im) (?:just )?(?:going to|thinking|planning|about to)\b|\bgonna\b|\bi(?:'ve)? decided"
)

INSISTS = Phrases(r"\b(?:anyway|still|but|no|nah|not|never|fine|whatever|(?:don|won|can)'?t|come on)\b")
